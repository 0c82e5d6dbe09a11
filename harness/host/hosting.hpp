#pragma once

#include "harness/host/shared_strategy.hpp"
#include "harness/plugins/catalogue.hpp"

namespace locogym {

struct HostedSource {
  Hosting hosting;
  Provenance provenance;
};

// Any strategy, made ready to run in child processes. Throws UsageError if it cannot be used. None of a
// file's code runs in this process, unless there is `sharing`: Python's options are then found in the shared
// interpreter, and a misfit is noted there. A file that is run for its options sees that many `nodes`.
HostedSource host_strategy(const Spec& spec, bool sandbox, int nodes, Misfit* sharing = nullptr);

}  // namespace locogym
