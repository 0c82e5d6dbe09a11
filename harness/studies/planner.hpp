#pragma once

#include <map>
#include <optional>
#include <string>

#include "harness/run/identity.hpp"
#include "results/scoring/bar.hpp"
#include "results/store/run_writer.hpp"

namespace locogym {

// A run that a study needs, whose input has been checked.
struct PlannedRun {
  std::string title;  // in progress messages
  Json request;
  Identity identity;
  results::RunDescription workload;  // what the run would record, but for its strategy and label
  std::optional<results::Bar> bar{};

  // What it takes of the machine.
  int cores_allowed = 1;  // to the whole study
  int cores_wanted = 1;
  int threads = 1;
  double memory_bytes = 0;
  bool is_on_cpu = true;
  bool saves_weights = false;

  // Whether `run`, a row of the view `runs`, stopped where the bar would stop it.
  [[nodiscard]] bool was_given_up(results::Store& store, const Json& run) const;
};

// Checks requests before any of them runs, so that a slip in the last does not cost the first's time. It
// opens each strategy once, and each model and data once for each of their settings.
class Planner {
 public:
  // Throws UsageError for whatever is wrong. A strategy with `unopened` code is taken on trust, and a slip
  // in it costs only its own run.
  PlannedRun plan(const Json& request, const std::optional<Code>& unopened = {});
  const Provenance& strategy(const RunConfig& config);

 private:
  std::map<std::string, PlannedRun> workloads_;
  std::map<std::pair<std::string, bool>, Provenance> strategies_;
};

// Throws UsageError if a study's settings have `overtime`, by which it would not score.
void refuse_overtime(const Json& settings);

// `count` seeds from `first` upwards, without those that are `reserved`.
std::vector<int64_t> seeds_from(int64_t first, int count, const std::vector<int64_t>& reserved = {});

}  // namespace locogym
