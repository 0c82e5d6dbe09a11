#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "datasets/reading/bytes.hpp"
#include "harness/base/json.hpp"

namespace locogym::datasets {

struct Converted {
  Bytes content;
  Json index;
};

// What `convert` writes to a file descriptor, and the index that it returns. It is called only if the cache
// has none for these `settings` and `sources`, or one of those has changed since; the old one is then
// replaced. Several processes may ask at once. Throws UsageError if the cache cannot be written.
Converted cached_conversion(
    const Json& settings, const std::vector<std::filesystem::path>& sources,
    const std::function<Json(int output, const std::filesystem::path& folder)>& convert);

// For `convert`. Throws UsageError.
void write_to_cache(int output, std::string_view bytes);

}  // namespace locogym::datasets
