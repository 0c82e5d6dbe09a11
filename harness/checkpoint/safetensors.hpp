#pragma once

// A model's tensors in the safetensors format, under their declared names. A tied weight is stored once.

#include <filesystem>
#include <string>

#include "harness/engine/replica.hpp"

namespace locogym {

void save_safetensors(const std::filesystem::path& path, const Weights& weights);

// Fills `weights` from the file, and returns its SHA-256. It must hold every tensor of the model, under
// its name or an alias and in its shape, and no other; else UsageError. Other float widths are converted.
std::string load_safetensors(const std::filesystem::path& path, const Weights& weights);

}  // namespace locogym
