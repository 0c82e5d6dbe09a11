#pragma once

// --save: a safetensors file; or, if the path ends in a slash or is a folder, a folder that transformers
// loads.

#include <filesystem>

#include "harness/host/opened_workload.hpp"

namespace locogym {

// Each throws UsageError, so that no training is spent on what cannot be saved.
void require_place_to_save(const std::filesystem::path& path);
void require_form_to_save(const std::filesystem::path& path, const OpenWorkload& opened);

// Throws std::runtime_error, naming what could not be written.
void save_model(const std::filesystem::path& path, const Weights& weights, const OpenWorkload& opened);

}  // namespace locogym
