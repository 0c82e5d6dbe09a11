#pragma once

// Entries beside one another.

#include <optional>
#include <vector>

#include "results/scoring/standing.hpp"

namespace locogym::results {

// By result; then by time to target, or Standing::losses; then as given. It sets each one's place, rank, tie
// and place on the Pareto front.
std::vector<Standing> rank(std::vector<Standing> standings);

// Two entries on the same seeds: by time to target if both reached it, and else by Standing::losses.
struct Pairing {
  std::string a;
  std::string b;
  bool by_time = false;
  Estimate effect;  // b's time over a's, or b's loss less a's
  double p_value = 1;
  bool differs = false;
  bool at_budget = false;  // whether those are the losses at the budget
};

// None unless both are ranked, and have the same two seeds or more.
std::optional<Pairing> pair_up(const Standing& a, const Standing& b);

}  // namespace locogym::results
