// "MuLoCo: Muon is a practical inner optimizer for DiLoCo", arXiv 2505.23725, as in facebookresearch/MuLoCo.
//
// Rule: DiLoCo with the authors' Muon, the optimizer muon-spectral, for hidden matrices, and AdamW at the
//   same rate for the rest. optimizer=muon gives the usual Muon.
// Cost: DiLoCo's.
// Departures: Newton-Schulz runs in fp32, not bf16. With a codec, the authors' code scales Δ by the outer
//   rate before error feedback too, and quantises the mean again; here the rate and the codec each act once.

#include "strategies/shared/diloco.hpp"

namespace locogym::strategies {
namespace {

class Muloco final : public Diloco {
 public:
  explicit Muloco(Options& options)
      : Diloco(
            options,
            {.period = 30, .outer_optimizer = "sgd:lr=0.8,momentum=0.9,nesterov=true", .error_decay = 0.9}) {}

  static StepDefaults step_defaults() { return {.optimizer = OptimSpec("muon-spectral")}; }
};

}  // namespace

LOCOGYM_STRATEGY("muloco", communicate_optimize<Muloco>, "DiLoCo with Muon inside")

}  // namespace locogym::strategies
