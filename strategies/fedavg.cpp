// FedAvg, or local SGD. "Communication-Efficient Learning of Deep Networks from Decentralized Data",
// arXiv 1602.05629.
//
// Rule: every H steps, θ ← mean θ. With islands, each round shuffles the nodes, cuts them into groups
//   of island_size (the last may be smaller) and averages within each. Optimizer state stays local.
// Cost: one all-reduce of 4d bytes a round, within each island.
// Departures: every node takes part in every round, with equal weight.

#include <fmt/format.h>

#include "strategies/shared/groups.hpp"

namespace locogym::strategies {
namespace {

class AverageWeights final : public CommunicationModule {
 public:
  explicit AverageWeights(Options& options)
      : period_(options.positive("H", 1, "steps between averages")),
        island_size_(options.optional_number("island_size", std::nullopt, Range::at_least(1),
                                             "nodes that average together; null for all")) {
    if (island_size_ && *island_size_ != std::floor(*island_size_)) {
      options.refuse("island_size", "must be a whole number");
    }
  }

  void init_node(Node& node) override {
    if (island_size_ > node.num_nodes()) {
      throw UsageError(
          fmt::format("fedavg: island_size={} exceeds the {} nodes; lower it, or leave it out for all",
                      *island_size_, node.num_nodes()));
    }
  }

  void communicate(Node& node) override {
    if (!node.ends_round(period_)) return;
    random_group(node, static_cast<int>(island_size_.value_or(node.num_nodes())))
        .all_reduce(node.flat_parameters(), Reduce::mean);
  }

 private:
  int period_;
  std::optional<double> island_size_;
};

}  // namespace

LOCOGYM_STRATEGY("fedavg", communicate_optimize<AverageWeights>, "average the weights every H steps")
LOCOGYM_MODULE("fedavg", make<AverageWeights>, "average the weights every H steps")

}  // namespace locogym::strategies
