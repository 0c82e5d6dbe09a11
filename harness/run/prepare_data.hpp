#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "datasets/reading/listing.hpp"
#include "harness/base/json.hpp"

namespace locogym {

struct PrepareRequest {
  std::vector<std::string> inputs;  // files, folders or globs
  // Without these, it is the inputs that are so named; or else the last tenth, up to one shard.
  std::vector<std::string> validation{};
  std::filesystem::path out;                 // a new or empty folder
  std::optional<std::string> tokenizer{};    // a name on the hub or a path; by default GPT-2's
  std::optional<datasets::Format> format{};  // text or json_lines; by default each file's own
  std::optional<std::string> field{};        // of JSON Lines; by default "text"
  bool ignores_names = false;                // of files, when choosing and splitting them
  int64_t shard_tokens = 100'000'000;
};

// Turns text into shards of tokens, and tells their folder, vocabulary, sizes and files. The text need not
// fit in memory. Throws UsageError for bad input; no failure leaves a shard.
Json prepare_data(const PrepareRequest& request);

}  // namespace locogym
