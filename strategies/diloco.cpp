// "DiLoCo: Distributed Low-Communication Training of Language Models", arXiv 2311.08105.
//
// Rule: every H local steps, Δ = mean(φ − θ); the outer optimizer steps φ with Δ as its gradient; θ ← φ.
//   With a codec each node sends q = encode(e), where e ← error_decay·e + (φ − θ), and keeps e − q.
// Cost: one all-reduce of 4d bytes a round; with a codec, an all-gather of d/4 plus a header a tensor.
// Departures: none. The inner optimizer's state persists, and one node alone still takes outer steps.

#include "strategies/shared/diloco.hpp"

namespace locogym::strategies {

Diloco::Diloco(Options& options, const DilocoDefaults& defaults)
    : period_(options.positive("H", defaults.period, "local steps a round")),
      outer_(options, defaults.outer_optimizer),
      codec_name_(
          options.choice("codec", "none", {"none", "2bit", "2bit-uniform"}, "how a round is compressed")) {
  if (codec_name_ != "none") {
    error_decay_ = options.number("error_decay", defaults.error_decay, Range::between(0, 1),
                                  "share of the codec's error that is carried over");
  } else if (options.given("error_decay")) {
    options.refuse("error_decay", "has no effect without a codec; add codec=2bit");
  }
}

void Diloco::init_node(Node& node) {
  outer_.init_node(node);
  if (codec_name_ == "none") return;
  codec_.emplace(sizes_of(node.parameters()),
                 codec_name_ == "2bit" ? TwoBit::Levels::centroid : TwoBit::Levels::uniform);
  feedback_ = ErrorFeedback(node, "error", node.flat_parameters(), error_decay_);
}

void Diloco::communicate(Node& node) {
  if (!node.ends_round(period_)) return;
  outer_.synchronise(node, [&](const at::Tensor& delta) {
    if (codec_) {
      decode_mean(*codec_, node.comm().all_gather(feedback_.encode(*codec_, delta, node.random())), delta);
    } else {
      node.comm().all_reduce(delta, Reduce::mean);
    }
  });
}

LOCOGYM_STRATEGY("diloco", communicate_optimize<Diloco>, "an outer optimizer on the mean of H local steps")
LOCOGYM_MODULE("diloco", make<Diloco>, "an outer optimizer on the mean of H local steps")

}  // namespace locogym::strategies
