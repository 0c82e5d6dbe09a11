// "NoLoCo: No-all-reduce Low Communication Training Method for Large Models", arXiv 2506.10911.
//
// Rule: every H steps the nodes form random groups, and with avg taken over its own group each does
//   δ ← μδ + η·avg(θ − φ) + γ·(avg φ − φ);  φ ← φ + δ;  θ ← φ. Replicas never coincide.
// Cost: one all-reduce a round within each group, of 8d bytes; of 4d if γ = η, as avg φ then cancels.
// Departures: no random pipeline routing. If group_size does not divide the node count, the last
//   group is smaller.

#include <fmt/format.h>

#include "locogym/groups.hpp"
#include "locogym/outer_loop.hpp"

namespace locogym::strategies {
namespace {

class Noloco final : public CommunicationModule {
 public:
  explicit Noloco(Options& options)
      : period_(options.positive("H", 50, "local steps a round")),
        group_size_(options.positive("group_size", kPair, "nodes that meet in a round")),
        eta_(options.number("outer_lr", 0.7, Range::at_least(0), "η, the weight of the group's progress")),
        gamma_(options.number("gamma", 0.7, Range::at_least(0), "γ, the pull towards the group's anchors")),
        mu_(options.number("outer_momentum", 0.5, Range::decay(), "μ")),
        wire_(options),
        scores_anchor_(scores_outer_weights(options)) {
    options.search("H", SearchRange::logarithmic(2, 100));
    options.search("outer_momentum",
                   SearchRange::linear(0, 0.95));  // not η, which apart from γ doubles the bytes
  }

  static StepDefaults step_defaults() { return {.optimizer = OptimSpec("adam:lr=6e-4")}; }

  void init_node(Node& node) override {
    if (group_size_ > std::max(kPair, node.num_nodes())) {
      throw UsageError(
          fmt::format("noloco: group_size={} exceeds the {} nodes; lower it", group_size_, node.num_nodes()));
    }
    anchor_ = node.state("anchor", node.flat_parameters());
    momentum_ = node.state("momentum", at::zeros_like(anchor_));
    if (scores_anchor_) node.score(anchor_);
  }

  void communicate(Node& node) override {
    if (!node.ends_round(period_)) return;
    const at::Tensor weights = node.flat_parameters();
    const at::Tensor means = gamma_ == eta_ ? weights.unsqueeze(0) : at::stack({weights, anchor_});
    wire_.average_keeping_error(random_group(node, group_size_), means);
    // The rule, regrouped: η·(avg θ − φ) + (γ − η)·(avg φ − φ).
    means.sub_(anchor_);
    momentum_.mul_(mu_).add_(means[0], eta_);
    if (gamma_ != eta_) momentum_.add_(means[1], gamma_ - eta_);
    weights.copy_(anchor_.add_(momentum_));
    if (scores_anchor_) node.score(anchor_);
  }

 private:
  static constexpr int kPair = 2;

  int period_;
  int group_size_;
  double eta_;
  double gamma_;
  double mu_;
  Wire wire_;
  bool scores_anchor_;
  at::Tensor anchor_;
  at::Tensor momentum_;
};

}  // namespace

LOCOGYM_STRATEGY("noloco", communicate_optimize<Noloco>,
                 "outer steps between random pairs, with no global collective")
LOCOGYM_MODULE("noloco", make<Noloco>, "outer steps between random pairs")

}  // namespace locogym::strategies
