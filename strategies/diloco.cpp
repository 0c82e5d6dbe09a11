// "DiLoCo: Distributed Low-Communication Training of Language Models", arXiv 2311.08105.
//
// Rule: every H local steps, Δ = mean(φ − θ); the outer optimizer steps φ with Δ as its gradient; θ ← φ.
//   With a codec each node sends q = encode(e), where e ← error_decay·e + (φ − θ), and keeps e − q.
// Cost: one all-reduce of 4d bytes a round; with a codec, an all-gather of d/4 plus a header a tensor.
// Departures: none. The inner optimizer's state persists, and one node alone still takes outer steps.

#include "locogym/outer_loop.hpp"

namespace locogym::strategies {
namespace {

class Diloco final : public CommunicationModule {
 public:
  explicit Diloco(Options& options)
      : period_(options.positive("H", 100, "local steps a round")),
        outer_(options, "sgd:lr=0.7,momentum=0.9,nesterov=true"),
        round_(options) {
    options.search("H", SearchRange::logarithmic(1, 64));
  }

  void init_node(Node& node) override {
    outer_.init_node(node);
    round_.init_node(node);
  }

  void communicate(Node& node) override {
    if (!node.ends_round(period_)) return;
    outer_.synchronise(node, [&](const at::Tensor& delta) { round_.average(node, delta); });
  }

 private:
  int period_;
  OuterLoop outer_;
  RoundAverage round_;
};

}  // namespace

LOCOGYM_STRATEGY("diloco", communicate_optimize<Diloco>, "an outer optimizer on the mean of H local steps")
LOCOGYM_MODULE("diloco", make<Diloco>, "an outer optimizer on the mean of H local steps")

}  // namespace locogym::strategies
