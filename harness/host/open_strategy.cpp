#include "harness/host/open_strategy.hpp"

#include "harness/host/hosting.hpp"
#include "harness/host/node_time.hpp"

namespace locogym {

StrategySource open_strategy(const Spec& spec, bool sandbox) {
  const bool is_hosted = sandbox || form_of(spec.name) == Form::python;
  return noting_meters(is_hosted ? source_of(host_strategy(spec, sandbox)) : find_strategy(spec));
}

}  // namespace locogym
