#pragma once

// When `sweep --tune` gives a run up (docs/studies.md, "Tuning").

#include <map>
#include <optional>
#include <string>

#include "results/scoring/stored_run.hpp"

namespace locogym::results {

// What earlier trials have shown. It travels to a run's process as JSON.
struct Bar {
  double goal_loss = 0;                     // the target, or the leader's loss if that is higher
  std::map<int64_t, double> median_loss{};  // by step
  // If time decides: when the leader had that loss, and the topology that prices this run.
  double leader_seconds = 0;
  Json topology{};

  NLOHMANN_DEFINE_TYPE_INTRUSIVE(Bar, goal_loss, median_loss, leader_seconds, topology)
};

// The median, at each step, of the evaluations of finished runs.
std::map<int64_t, double> median_losses(Store& store, const std::vector<int64_t>& runs);

// Why a run that has not ended cannot win, going by its latest evaluation; none if it still may.
std::optional<std::string> why_hopeless(const StoredRun& run, const Bar& bar);

}  // namespace locogym::results
