#pragma once

// The board as JSON (docs/leaderboard.md). Every other form is made from it.

#include <optional>

#include "results/store/store.hpp"
#include "results/store/suite.hpp"

namespace locogym::results {

enum class BoardDetail : uint8_t {
  scores,
  figures,  // also each run's timing, and the time to target at many bandwidths
};

Json leaderboard(Store& store, const Suite& suite, const Network& network, BoardDetail detail);

struct Hurdles {
  std::optional<double> max_loss;
  std::optional<double> max_bytes;
  std::optional<double> min_samples_per_second;
};

// If any hurdle is set, gives each entry `passed` and `failed_hurdles`. An entry that lacks a figure fails
// its hurdle. Returns whether all passed.
bool apply_hurdles(Json& board, const Hurdles& hurdles);

}  // namespace locogym::results
