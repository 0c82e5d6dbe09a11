// "MuLoCo: Muon is a practical inner optimizer for DiLoCo", arXiv 2505.23725, as in facebookresearch/MuLoCo.
//
// Rule: DiLoCo with the authors' Muon, the optimizer muon-spectral, for hidden matrices, and AdamW at the
//   same rate for the rest. optimizer=muon gives the usual Muon.
// Cost: DiLoCo's.
// Departures: Newton-Schulz runs in bf16 only on a GPU with --precision bf16. With a codec, the authors' code
//   scales Δ by the outer rate before error feedback too, and quantises the mean again; here the rate and the
//   codec each act once.

#include "locogym/outer_loop.hpp"

namespace locogym::strategies {
namespace {

class Muloco final : public CommunicationModule {
 public:
  explicit Muloco(Options& options)
      : period_(options.positive("H", 30, "local steps a round")),
        outer_(options, "sgd:lr=0.8,momentum=0.9,nesterov=true"),
        round_(options, /*default_error_decay=*/0.9) {
    options.search("H", SearchRange::logarithmic(1, 64));
  }

  static StepDefaults step_defaults() { return {.optimizer = OptimSpec("muon-spectral")}; }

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

LOCOGYM_STRATEGY("muloco", communicate_optimize<Muloco>, "DiLoCo with Muon inside")

}  // namespace locogym::strategies
