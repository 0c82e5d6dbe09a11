#include "harness/host/open_strategy.hpp"

#include "harness/host/hosting.hpp"

namespace locogym {

StrategySource open_strategy(const Spec& spec, bool sandbox) {
  if (sandbox || form_of(spec.name) == Form::python) return source_of(host_strategy(spec, sandbox));
  return find_strategy(spec);
}

}  // namespace locogym
