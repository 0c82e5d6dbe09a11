#pragma once

// A model's tensors in the safetensors format, under their declared names. A tied weight is stored once.

#include <filesystem>
#include <vector>

#include "harness/engine/replica.hpp"
#include "locogym/hub_model.hpp"

namespace locogym {

// With a `hub_model`, they are laid out as on the hub.
void save_safetensors(const std::filesystem::path& path, const Weights& weights,
                      const HubModel* hub_model = nullptr);

struct LoadedLayout {
  bool is_transposed = false;  // as GPT-2 is on the hub
  bool may_be_from_hub = false;
  int64_t unused_positions = 0;  // of such a GPT-2's table
};

// Fills `weights` from the files. Together they must hold every tensor of the model, under its name or an
// alias and in its shape, and no other; else UsageError. Other float widths are converted. As on the hub, a
// name may lack its first part, masks and angles may lie among the weights, and a `hub_model`'s may be
// transposed.
LoadedLayout load_safetensors(const std::vector<std::filesystem::path>& files, const Weights& weights,
                              const HubModel* hub_model = nullptr);

}  // namespace locogym
