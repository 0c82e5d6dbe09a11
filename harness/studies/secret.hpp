#pragma once

// What a board's secret decides (docs/leaderboard.md, "A public board").

#include <cstdint>
#include <string>

#include "harness/base/json.hpp"

namespace locogym {

// Throws UsageError for a secret that is too short.
std::string digest_of_secret(const std::string& file);

// The seed that stands in for one of the suite's.
int64_t secret_seed(const std::string& digest, int64_t seed);
// `request`, with its data's vocabulary permuted.
Json with_secret_vocabulary(const std::string& digest, Json request);

}  // namespace locogym
