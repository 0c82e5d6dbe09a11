#pragma once

#include "harness/host/hosted_strategy.hpp"
#include "harness/plugins/catalogue.hpp"

namespace locogym {

struct HostedSource {
  Hosting hosting;
  Provenance provenance;
};

// Any strategy, made ready to run in child processes. None of a file's code runs in this one. Throws
// UsageError if it cannot be used.
HostedSource host_strategy(const Spec& spec, bool sandbox);

}  // namespace locogym
