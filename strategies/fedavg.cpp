// FedAvg, or local SGD. "Communication-Efficient Learning of Deep Networks from Decentralized Data",
// arXiv 1602.05629.
//
// Rule: every H steps, θ ← mean θ. Optimizer state stays local. With weights=samples, the mean weighs each
//   node by its shard's size. With a participation C below 1, it is over max(1, round(C·N)) nodes drawn anew
//   each round, and the others' steps are thrown away. With islands, each round shuffles the nodes, cuts them
//   into groups of island_size (the last may be smaller) and averages within each.
// Cost: one all-reduce of 4d bytes a round, within each island; with a participation, a reduce among those
//   drawn and a broadcast. The shards' sizes take one all-gather of 8 bytes at the start.
// With a `wire`, the nodes send their change since the last average; islands, which have none in common, keep
//   their rounding errors.
// Departures: the paper weighs and samples by default. Its server sends the mean only to the next round's
//   nodes; here all get it, since the scored model is the mean of all replicas. A node that is down has no
//   part in a mean, and if all who were drawn are, the round is skipped.

#include <fmt/format.h>

#include "locogym/groups.hpp"
#include "locogym/outer_loop.hpp"

namespace locogym::strategies {
namespace {

class AverageWeights final : public CommunicationModule {
 public:
  explicit AverageWeights(Options& options)
      : period_(options.positive("H", 1, "steps between averages")),
        island_size_(options.optional_number("island_size", std::nullopt, Range::at_least(1),
                                             "nodes that average together; null for all")),
        by_samples_(options.choice("weights", "equal", {"equal", "samples"},
                                   "whether a node counts by its shard's size") == "samples"),
        participation_(
            options.number("participation", 1, Range::share(), "share of the nodes that a round averages")),
        wire_(options) {
    options.search("H", SearchRange::logarithmic(2, 100));
    if (island_size_ && *island_size_ != std::floor(*island_size_)) {
      options.refuse("island_size", "must be a whole number");
    }
    if (island_size_ && participation_ < 1)
      options.refuse("participation", "and island_size both choose who averages; keep one");
  }

  void init_node(Node& node) override {
    if (island_size_ > node.num_nodes()) {
      throw UsageError(
          fmt::format("fedavg: island_size={} exceeds the {} nodes; lower it, or leave it out for all",
                      *island_size_, node.num_nodes()));
    }
    if (by_samples_) {
      shard_sizes_ = at::empty({node.num_nodes()}, at::kLong);
      node.comm().all_gather_fold(
          at::scalar_tensor(node.shard_size(), at::kLong), shard_sizes_,
          [](const at::Tensor& sizes, const at::Tensor& kept) { kept.resize_(sizes.sizes()).copy_(sizes); });
    }
    if (!has_islands(node)) change_.init_node(node, wire_);
  }

  void communicate(Node& node) override {
    if (!node.ends_round(period_)) return;
    change_.synchronise(node, [&](const at::Tensor& values) { return take_round(node, values); });
  }

 private:
  [[nodiscard]] bool has_islands(const Node& node) const {
    return island_size_.value_or(node.num_nodes()) < node.num_nodes();
  }

  // False if it is skipped.
  bool take_round(Node& node, const at::Tensor& values) const {
    const int64_t drawn = std::max<int64_t>(1, std::llround(participation_ * node.num_nodes()));
    if (drawn == node.num_nodes()) {
      const Communicator island =
          random_group(node, static_cast<int>(island_size_.value_or(node.num_nodes())));
      average(values, island, [&](const at::Tensor& own) {
        has_islands(node) ? wire_.average_keeping_error(island, own) : wire_.average(island, own);
      });
      return true;
    }
    const std::shared_ptr<const ShuffledNodes> shuffled = shuffled_nodes(node);
    std::vector<int> members(shuffled->order.begin(), shuffled->order.begin() + drawn);
    while (!members.empty() && !average_at_first(node, values, members)) members.erase(members.begin());
    return !members.empty();
  }

  // False if the first of them is down.
  bool average_at_first(Node& node, const at::Tensor& values, const std::vector<int>& members) const {
    const at::Tensor mean = values.clone();
    try {
      if (std::ranges::count(members, node.rank()) > 0) {
        const Communicator round = node.comm().subgroup(members);
        average(mean, round, [&](const at::Tensor& own) {
          const at::Tensor message = wire_.pack(own);
          round.reduce(message, 0, wire_.mean());
          own.copy_(wire_.unpack(message));
        });
      }
    } catch (const PeerLost&) {  // NOLINT(bugprone-empty-catch): the broadcast tells the others too
    }
    const at::Tensor message = wire_.pack(mean);
    try {
      node.comm().broadcast(message, members.front());
    } catch (const PeerLost&) {
      return false;
    }
    values.copy_(wire_.unpack(message));
    return true;
  }

  // In place, by `take_mean`. The weights are scaled so that the group's plain mean is the weighted one.
  void average(const at::Tensor& weights, const Communicator& group,
               const std::function<void(const at::Tensor&)>& take_mean) const {
    if (!by_samples_) return take_mean(weights);
    const auto* sizes = shard_sizes_.const_data_ptr<int64_t>();
    int64_t total = 0;
    for (const int member : group.members()) total += sizes[member];
    const auto scale_of = [&](int rank) {
      return static_cast<double>(sizes[group.members()[rank]] * group.size()) / static_cast<double>(total);
    };
    take_mean(weights.mul_(scale_of(group.rank())));

    const std::vector<int> present = group.took_part();
    if (std::ssize(present) == group.size()) return;
    double scales = 0;
    for (const int rank : present) scales += scale_of(rank);
    weights.mul_(static_cast<double>(present.size()) / scales);
  }

  int period_;
  std::optional<double> island_size_;
  bool by_samples_;
  double participation_;
  Wire wire_;
  ChangeAverage change_;
  at::Tensor shard_sizes_;  // by node, on the host
};

}  // namespace

LOCOGYM_STRATEGY("fedavg", communicate_optimize<AverageWeights>, "average the weights every H steps")
LOCOGYM_MODULE("fedavg", make<AverageWeights>, "average the weights every H steps")

}  // namespace locogym::strategies
