#pragma once

// A search over settings: by grid, at random, or over a strategy's declared ranges.

#include "harness/studies/run_pool.hpp"
#include "harness/studies/search_space.hpp"
#include "results/scoring/leaderboard.hpp"

namespace locogym {

struct SweepRequest {
  Json settings;                       // a run's request, laid over the suite's workload
  std::vector<std::string> vary{};     // each as SearchSpace takes it
  std::optional<int> trials{};         // points at random, in place of the grid
  std::optional<int> tune{};           // points spread over `vary` and the strategy's declared ranges
  std::optional<std::string> start{};  // the first of those: key=value,...
  int refine = 0;                      // further points, each near the best so far
  bool stops_early = true;             // when tuning
  uint64_t search_seed = 0;
  std::optional<int> seeds{};  // for each point
  std::string suite{};
  std::string workload{};
  std::optional<double> target_loss{};
  PoolSettings pool{};

  // Whether tuning begins at `start`, or else in the middle of the ranges.
  [[nodiscard]] bool has_start() const { return start || refine > 0; }
};

// One run of a sweep.
struct SweepTrial {
  SweepPoint point;
  size_t setting = 0;  // its place in Sweep::settings
  int64_t seed = 0;
  std::string strategy;  // with the point's options
  Json topology;         // that prices it, or null
  std::optional<Network> network;
  Answer answer{};
  std::optional<results::RunTiming> timing{};
};

// The trials that differ only in their seed.
struct SweepSetting {
  SweepPoint point;  // without the seed
  std::string name;
  std::vector<size_t> trials{};
};

struct Sweep {
  std::optional<double> target_loss{};
  std::optional<double> budget_seconds{};   // the suite's
  SweepPoint ranges{};                      // by key, when tuning
  std::vector<std::string> keys_at_edge{};  // whose best value suggests that the range was too narrow
  std::vector<SweepTrial> trials{};
  std::vector<SweepSetting> settings{};
  std::vector<results::Standing> entries{};  // the best first; given_place is its setting's
  int exit_status = 0;

  // The first trial of the best setting, if any setting has finished.
  [[nodiscard]] std::optional<size_t> best_trial() const;
  [[nodiscard]] size_t most_seeds() const;
};

// Throws UsageError for a bad request, before it creates the database.
Sweep sweep(const std::filesystem::path& database, const SweepRequest& request);

// A trial's status: its run's, or stopped or outdated.
std::string status_of(const SweepTrial& trial);
// As `sweep --json` prints it.
Json json_of(const Sweep& sweep);

}  // namespace locogym
