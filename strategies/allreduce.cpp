// Data-parallel training: the reference for loss, and the ceiling for bytes.
//
// Rule: g ← mean g, then the local step.
// Cost: one all-reduce of 4d bytes a step, for d parameters.

#include "locogym/strategy.hpp"
#include "locogym/wire.hpp"

namespace locogym::strategies {
namespace {

class AverageGradients final : public CommunicationModule {
 public:
  explicit AverageGradients(Options& options) : wire_(options) {}

  void exchange_gradients(Node& node) override { wire_.average(node.comm(), node.flat_gradients()); }

 private:
  Wire wire_;
};

}  // namespace

LOCOGYM_STRATEGY("allreduce", communicate_optimize<AverageGradients>, "average the gradients at every step")
LOCOGYM_MODULE("allreduce", make<AverageGradients>, "average the gradients")

}  // namespace locogym::strategies
