#pragma once

// Makes the runs that a suite's board lacks, or has outdated.

#include "harness/studies/run_pool.hpp"
#include "results/scoring/leaderboard.hpp"

namespace locogym {

struct EvaluateRequest {
  std::string suite;                   // a name or a file
  std::vector<std::string> entries{};  // by default all
  std::string secret_file{};
  Json placement = Json::object();  // a run's `cores` and `devices`
  PoolSettings pool{};
};

struct Evaluated {
  std::optional<results::Board> board;  // none if it was interrupted
  int exit_status = 0;
};

// Throws UsageError, before any run, for a bad request, suite or baseline.
Evaluated evaluate(const std::filesystem::path& database, const EvaluateRequest& request);

}  // namespace locogym
