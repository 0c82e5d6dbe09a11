#pragma once

#include "harness/engine/run_config.hpp"
#include "harness/host/opened_workload.hpp"

namespace locogym {

// The model and data that `config` names. Throws UsageError if they cannot be used.
OpenWorkload open_workload(const RunConfig& config);

}  // namespace locogym
