#pragma once

// The nightly check's judgement (docs/leaderboard.md, "Nightly regression").

#include <span>
#include <string>
#include <vector>

#include "results/store/regression_history.hpp"

namespace locogym::results {

// One strategy's runs, by seed.
struct Measurement {
  std::vector<int64_t> wire_bytes;
  std::vector<double> val_loss;
  double cost = 0;  // the median run's CPU time over the calibration kernel's shortest
  std::string data_hash;
  std::string kernels{};  // as LOCOGYM_CPU names them; empty for the widest that the CPU has
};

// The CPU seconds of a fixed piece of arithmetic that shares no code with training.
double time_calibration_kernel();

// Whether the cost is of the baseline's kernels, and more than `speed_margin` times the baseline's.
bool is_too_slow(const Measurement& now, const Measurement& baseline, double speed_margin);

struct Check {
  std::string strategy;
  std::string name;  // bytes, loss or speed; or data, baseline or run, when those could not be compared
  bool passed = false;
  std::string message;
};

// Bytes must be equal and each seed's loss within 0.25% of the baseline's, and `now` must not be too slow.
// `seeds` names the runs.
std::vector<Check> compare_with_baseline(const std::string& strategy, std::span<const int64_t> seeds,
                                         const Measurement& now, const Measurement& baseline,
                                         double speed_margin);

// Other kernels round otherwise, which top-k and sign methods magnify. So a measurement by them that misses
// is judged by `again`, taken with the baseline's kernels, and must itself be within 5% in loss.
std::vector<Check> compare_across_kernels(const std::string& strategy, std::span<const int64_t> seeds,
                                          const Measurement& now, const Measurement& again,
                                          const Measurement& baseline, double speed_margin);

std::string junit_xml(const std::string& baseline, const std::vector<Check>& checks);

// What the history keeps of it.
NightFigures figures_of(const Measurement& measurement);

}  // namespace locogym::results
