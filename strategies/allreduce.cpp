// Data-parallel training: the reference for loss, and the ceiling for bytes.
//
// Rule: g ← mean g, then the local step.
// Cost: one all-reduce of 4d bytes a step, for d parameters.

#include "locogym/strategy.hpp"

namespace locogym::strategies {
namespace {

class AverageGradients final : public CommunicationModule {
 public:
  explicit AverageGradients(Options& /*options*/) {}

  void exchange_gradients(Node& node) override {
    node.comm().all_reduce(node.flat_gradients(), Reduce::mean);
  }
};

}  // namespace

LOCOGYM_STRATEGY("allreduce", communicate_optimize<AverageGradients>, "average the gradients at every step")
LOCOGYM_MODULE("allreduce", make<AverageGradients>, "average the gradients")

}  // namespace locogym::strategies
