#pragma once

// Several strategies, run alike.

#include "harness/studies/run_pool.hpp"
#include "results/scoring/leaderboard.hpp"
#include "results/scoring/pricing.hpp"
#include "results/scoring/ranking.hpp"

namespace locogym {

struct CompareRequest {
  std::vector<std::string> strategies;  // each as for --strategy, and by default its own name
  Json settings;                        // a run's request, without the strategy
  std::optional<int> seeds{};           // that many, from the settings' seed upwards
  std::optional<double> target_loss{};
  PoolSettings pool{};
  std::vector<std::string> names{};  // one for each strategy, or none
};

struct Comparison {
  results::Pricing pricing;
  std::vector<int64_t> seeds;
  // Of each strategy and seed that has one, as Pricing::run gives it, under the label asked for.
  std::vector<Json> runs{};
  std::vector<results::Standing> entries{};  // the best first
  std::vector<results::Pairing> pairs{};     // of every two that can be paired, the better first
  int exit_status = 0;
};

// Throws UsageError for a bad request, before it opens the database.
Comparison compare(const std::filesystem::path& database, const CompareRequest& request);

// As `compare --seeds --json` prints it.
Json json_of(const Comparison& comparison, results::BoardDetail detail);

}  // namespace locogym
