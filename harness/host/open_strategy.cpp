#include "harness/host/open_strategy.hpp"

namespace locogym {

StrategySource open_strategy(const Spec& spec, bool sandbox) {
  if (sandbox) throw UsageError("this build has no sandbox; leave out --sandbox");
  return find_strategy(spec);
}

}  // namespace locogym
