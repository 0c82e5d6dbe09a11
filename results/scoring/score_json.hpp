#pragma once

// Scores as --json prints them, and as the plotting package reads them (docs/leaderboard.md).

#include "results/scoring/leaderboard.hpp"

namespace locogym::results {

Json json_of(const RunTiming& timing);
Json json_of(const Standing& entry, BoardDetail detail);
Json json_of(const Pairing& pairing);
Json json_of(const Board& board);

// reached, finished, missed, undecided, stopped or failed. An entry that lacks a run has missed.
std::string_view status_of(const Standing& entry);

}  // namespace locogym::results
