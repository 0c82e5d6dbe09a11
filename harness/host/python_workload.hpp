#pragma once

#include "harness/engine/run_config.hpp"
#include "harness/host/opened_workload.hpp"

namespace locogym {

// `--model task.py`: a PyTorch model and its data, in child processes (docs/pytorch-workloads.md).
OpenWorkload open_python_workload(const RunConfig& config);

}  // namespace locogym
