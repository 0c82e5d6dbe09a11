#pragma once

#include "harness/engine/run_config.hpp"
#include "harness/host/opened_workload.hpp"
#include "harness/host/python.hpp"

namespace locogym {

// `--model task.py`: a PyTorch model and its data (docs/pytorch-workloads.md). One that fails its trial on
// the run's devices is refused, or under `--devices auto` bound to the CPU, with a warning.
OpenWorkload open_python_workload(const RunConfig& config);

// A file whose options have been read.
struct PythonModel {
  PythonFile file;
  Provenance provenance;
  Spec data;
  bool follows_first_rule = false;
  bool is_own = false;  // locogym's, so that it needs no checks of its seeds, state and figures
};
OpenWorkload open_python_workload(const RunConfig& config, PythonModel model);

// For `locogym list`: whether a file speaks of a MODEL and of no STRATEGY, and that model's options.
bool is_python_model(const Spec& spec);
Provenance describe_python_model(const Spec& spec);

}  // namespace locogym
