#pragma once

// A budget of simulated time (docs/leaderboard.md, "The budget"). One rule ends a run and judges it.

#include "results/scoring/stored_run.hpp"

namespace locogym::results {

enum class Verdict : uint8_t { reached, out_of_time, too_early_to_tell };

// `timing` has the crossing of the target, if there is one.
Verdict verdict_on(const RunTiming& timing, double budget_seconds);

// The lowest loss that the mean replica or node 0 had by then, interpolated between evaluations.
double loss_within(const StoredRun& run, const RunTiming& timing, double budget_seconds);

// What lets a run go on past its planned steps: the setting `overtime`.
class Overtime {
 public:
  static Json setting(double target_loss, double budget_seconds, const Json& topology);

  // Throws UsageError for a bad setting, and for a network on which this run's steps have no fixed time.
  Overtime(const Json& setting, int nodes, double step_flops);

  // Whether the run has neither reached the target nor spent the time.
  [[nodiscard]] bool is_needed_by(const StoredRun& run) const;

 private:
  double target_loss_ = 0;
  double budget_seconds_ = 0;
  Network network_;
};

}  // namespace locogym::results
