#pragma once

// --init: a safetensors file, a folder as the hub lays it out, or hf:NAME.

#include <string>

#include "harness/engine/run_config.hpp"
#include "harness/host/opened_workload.hpp"

namespace locogym {

// Fills `weights`, and returns the checkpoint's hash. Throws UsageError unless the checkpoint is of this
// model, as far as its tensors and its config.json tell.
std::string load_start_weights(const RunConfig& config, const OpenWorkload& opened, const Weights& weights);

// That hash, for a file or folder.
std::string hash_of_start_weights(const std::filesystem::path& init);

}  // namespace locogym
