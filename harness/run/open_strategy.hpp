#pragma once

#include "harness/engine/training.hpp"
#include "harness/plugins/catalogue.hpp"

namespace locogym {

struct OpenStrategy {
  StrategyMaker make;
  Provenance provenance;
};

// The strategy that `spec` names, in whatever form it comes. Throws UsageError if it cannot be used.
OpenStrategy open_strategy(const Spec& spec, bool sandbox);

}  // namespace locogym
