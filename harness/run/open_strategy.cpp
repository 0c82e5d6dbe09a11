#include "harness/run/open_strategy.hpp"

#include "harness/host/hosting.hpp"
#include "harness/run/run.hpp"

namespace locogym {

OpenStrategy open_strategy(const Spec& spec, bool sandbox) {
  if (sandbox || form_of(spec.name) == Form::python) {
    const HostedSource hosted = host_strategy(spec, sandbox);
    return {hosted_strategy(hosted.hosting), hosted.provenance};
  }
  const StrategySource source = find_strategy(spec);
  return {in_process(source.create), source.provenance};
}

Provenance describe_strategy(const Spec& spec, bool sandbox) {
  return open_strategy(spec, sandbox).provenance;
}

}  // namespace locogym
