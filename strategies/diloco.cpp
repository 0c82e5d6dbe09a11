// "DiLoCo: Distributed Low-Communication Training of Language Models", arXiv 2311.08105.
//
// Rule: every H local steps, Δ = mean(φ − θ); the outer optimizer steps φ with Δ as its gradient; θ ← φ.
//   With a codec each node sends q = encode(e), where e ← error_decay·e + (φ − θ), and keeps e − q.
//   With delay=1 a round's mean travels during the next, whose end applies it; the first applies zero. With
//   `eager` ("Eager Updates", arXiv 2502.12996), each node adds (its Δ now − its Δ a round ago)/N to that.
// Cost: one all-reduce of 4d bytes a round; with a codec, an all-gather of d/4 plus a header a tensor.
// Departures: none without a delay. The inner optimizer's state persists, and one node alone still takes
// outer
//   steps. PCCL, which the delay follows, skips the first outer step, where this takes one on zero.
// Unverified: the eager rule, which gives each node a φ of its own.

#include "locogym/outer_loop.hpp"

namespace locogym::strategies {
namespace {

class Diloco final : public CommunicationModule {
 public:
  explicit Diloco(Options& options)
      : period_(options.positive("H", 100, "local steps a round")),
        outer_(options, "sgd:lr=0.7,momentum=0.9,nesterov=true"),
        round_(options),
        is_delayed_(options.integer("delay", 0, Range::between(0, 1), "rounds that a mean is applied late") ==
                    1),
        is_eager_(options.flag("eager", false, "with delay=1: apply the node's own Δ at once")) {
    if (is_eager_ && !is_delayed_) options.refuse("eager", "has no effect without a delay; add delay=1");
    options.search("H", SearchRange::logarithmic(1, 64));
  }

  void init_node(Node& node) override {
    outer_.init_node(node);
    round_.init_node(node);
    if (is_eager_) last_delta_ = node.state("last_delta", at::zeros_like(node.flat_parameters()));
  }

  void communicate(Node& node) override {
    if (!node.ends_round(period_)) return;
    outer_.synchronise(node, [&](const at::Tensor& delta) {
      is_delayed_ ? average_late(node, delta) : round_.average(node, delta);
    });
  }

 private:
  void average_late(Node& node, const at::Tensor& delta) {
    Work& in_flight = node.pending("round");
    const at::Tensor mean = at::zeros_like(delta);
    size_t nodes = node.nodes_up().size();
    if (in_flight.pending()) {
      round_.finish(in_flight, mean);
      nodes = node.comm().took_part().size();
    }
    in_flight = round_.start(node, delta);
    if (is_eager_) {
      mean.add_(delta - last_delta_, 1 / static_cast<double>(nodes));
      last_delta_.copy_(delta);
    }
    delta.copy_(mean);
  }

  int period_;
  OuterLoop outer_;
  RoundAverage round_;
  bool is_delayed_;
  bool is_eager_;
  at::Tensor last_delta_;
};

}  // namespace

LOCOGYM_STRATEGY("diloco", communicate_optimize<Diloco>, "an outer optimizer on the mean of H local steps")
LOCOGYM_MODULE("diloco", make<Diloco>, "an outer optimizer on the mean of H local steps")

}  // namespace locogym::strategies
