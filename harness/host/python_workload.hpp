#pragma once

#include "harness/engine/run_config.hpp"
#include "harness/host/opened_workload.hpp"

namespace locogym {

// The value of the option `rule` under which a method or a PyTorch file behaves as in the first release.
inline constexpr const char* kFirstRule = "locogym-1.0";

// `--model task.py`: a PyTorch model and its data, in child processes (docs/pytorch-workloads.md).
OpenWorkload open_python_workload(const RunConfig& config);

}  // namespace locogym
