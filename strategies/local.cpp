// No communication: the floor that any method must beat.
//
// Rule: the local step alone.
// Cost: nothing.

#include "locogym/strategy.hpp"

namespace locogym::strategies {

LOCOGYM_STRATEGY("local", make<CommunicateOptimizeStrategy>, "never communicate")

}  // namespace locogym::strategies
