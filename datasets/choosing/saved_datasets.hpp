#pragma once

#include <set>
#include <string>
#include <vector>

#include "datasets/choosing/entries.hpp"

namespace locogym::datasets {

// A folder from `save_to_disk` of Hugging Face's datasets lists its data in state.json. These are its other
// files: those about it, and Arrow files of `map` or of an earlier save. Throws UsageError if a listed one is
// gone.
std::set<std::string> leftovers_of_saved_datasets(const std::vector<Entry>& entries);

}  // namespace locogym::datasets
