#pragma once

// A board's divisions (docs/leaderboard.md, "Divisions").

#include <string>

#include "harness/base/json.hpp"

namespace locogym::results {

inline constexpr const char* kOtherDivision = "other";

// The family of the optimizer that takes a strategy's local steps, such as adamw or muon. `strategy` is as a
// run's config records it. The result is never an entrant's own text.
std::string division_of(const Json& strategy);

}  // namespace locogym::results
