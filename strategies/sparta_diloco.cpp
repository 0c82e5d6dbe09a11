// SPARTA between DiLoCo's rounds, as implemented in EXO Gym.
//
// Rule: after each local step, that of sparta.cpp and then that of diloco.cpp.
// Cost: the sum of theirs.
// Departures: theirs. Its revision rises with either's.

#include "locogym/strategy.hpp"

namespace locogym::strategies {
namespace {

std::unique_ptr<Strategy> build_sparta_diloco(Options& options) {
  auto strategy = std::make_unique<CommunicateOptimizeStrategy>(options);
  strategy->add(module_named("sparta", options));
  strategy->add(module_named("diloco", options));
  return strategy;
}

}  // namespace

LOCOGYM_STRATEGY("sparta-diloco", build_sparta_diloco, "SPARTA between DiLoCo's rounds")

}  // namespace locogym::strategies
