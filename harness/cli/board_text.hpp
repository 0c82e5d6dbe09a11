#pragma once

// A board (leaderboard.hpp) for people and spreadsheets. What entrants wrote stays inert in each form.

#include <string>

#include "harness/base/json.hpp"

namespace locogym::cli {

std::string board_table(const Json& board);
std::string board_markdown(const Json& board);
std::string board_csv(const Json& board);

}  // namespace locogym::cli
