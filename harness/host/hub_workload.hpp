#pragma once

// `--model hf:NAME`: a causal language model of transformers, which python/locogym/hub/causal_lm.py builds as
// a PyTorch file would.

#include "harness/engine/run_config.hpp"
#include "harness/host/opened_workload.hpp"

namespace locogym {

OpenWorkload open_hub_workload(const RunConfig& config);

// For `locogym list`. It downloads nothing.
Provenance describe_hub_model(const Spec& spec);

}  // namespace locogym
