#pragma once

#include "harness/plugins/catalogue.hpp"

namespace locogym {

// The strategy that `spec` names, in whatever form it comes. Throws UsageError if it cannot be used.
StrategySource open_strategy(const Spec& spec, bool sandbox);

}  // namespace locogym
