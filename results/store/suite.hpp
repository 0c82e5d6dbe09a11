#pragma once

// What a leaderboard holds fixed (docs/leaderboard.md).

#include <algorithm>
#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "harness/base/json.hpp"
#include "harness/network/network.hpp"

namespace locogym::results {

struct SuiteWorkload {
  std::string name;
  Json settings;  // a run's request without strategy and seed, its keys in alphabetical order
  double step_seconds = 0;
  double target_loss = 0;
  bool target_is_measured = true;
  std::optional<double> budget_seconds;           // simulated; `settings` then has `overtime`
  std::map<std::string, std::string> strategies;  // by baseline, in place of the suite's

  // `network` with this workload's step time, unless it states a compute time of its own.
  [[nodiscard]] Network priced_on(Network network) const {
    if (!network.step_seconds && !network.flops_per_second) network.step_seconds = step_seconds;
    return network;
  }
};

struct Baseline {
  std::string name;
  std::string strategy;  // as for --strategy
};

struct Suite {
  std::string name;
  int64_t version = 0;
  std::vector<int64_t> seeds;
  int64_t tuning_seed = 0;
  Network network;
  std::optional<double> max_strategy_cost;  // the strategy's CPU time over the model's
  std::optional<double> timeout;            // seconds, for each run
  std::vector<SuiteWorkload> workloads;
  std::vector<Baseline> baselines;
  std::set<std::string> untuned;  // baselines whose settings were not tuned on this suite
  Json definition;                // the file's content, needing no other file

  // Whether a workload is on the live clock, and so bound to `network`.
  [[nodiscard]] bool is_live() const {
    return std::ranges::any_of(workloads,
                               [](const SuiteWorkload& each) { return each.settings.contains("topology"); });
  }
};

}  // namespace locogym::results
