// "MuLoCo: Muon is a practical inner optimizer for DiLoCo", arXiv 2505.23725.
//
// Rule: DiLoCo with Muon as the inner optimizer of hidden matrices, and AdamW for the rest.
// Cost: DiLoCo's.
// Departures: Newton-Schulz runs in fp32, not bf16. The authors' code scales Δ by the outer rate before
//   error feedback too; here that rate acts once.

#include "strategies/shared/diloco.hpp"

namespace locogym::strategies {
namespace {

class Muloco final : public Diloco {
 public:
  explicit Muloco(Options& options)
      : Diloco(
            options,
            {.period = 30, .outer_optimizer = "sgd:lr=0.8,momentum=0.9,nesterov=true", .error_decay = 0.9}) {}

  static StepDefaults step_defaults() { return {.optimizer = OptimSpec("muon")}; }
};

}  // namespace

LOCOGYM_STRATEGY("muloco", communicate_optimize<Muloco>, "DiLoCo with Muon inside")

}  // namespace locogym::strategies
