#pragma once

// One entry's figures, pooled over seeds: on a board, in a comparison or in a sweep. Nothing here looks at
// another entry.

#include <optional>
#include <string>
#include <vector>

#include "results/scoring/statistics.hpp"
#include "results/scoring/stored_run.hpp"

namespace locogym::results {

// In the order of a ranking. `finished` stands for `reached` where there is no target. An undecided entry
// has a run that ended short of both the target and the budget, an incomplete one lacks a run, and a stopped
// one was given up as hopeless.
enum class Result : uint8_t { reached, finished, missed, undecided, incomplete, stopped, failed };

// One seed's run, or what took its place.
struct Attempt {
  int64_t seed = 0;
  std::optional<int64_t> finished_run{};
  Result shortfall = Result::incomplete;  // these two without one
  std::string reason = "not evaluated";
};

// An entry's attempts on one workload.
struct Leg {
  std::string name;
  std::optional<double> target_loss;  // it needs a network
  std::optional<Network> network;
  std::optional<double> budget_seconds{};  // it needs a target
  std::vector<Attempt> attempts{};         // of the same seeds in every leg
};

struct Entrant {
  std::string name;
  std::string definition;             // a strategy, or a submission's SHA-256
  std::optional<int64_t> versions{};  // of a submission
  std::optional<std::string> author{};
  std::optional<std::string> outdated{};   // why its results are no longer current: "was run on other data"
  std::optional<std::string> optimizer{};  // its division (division.hpp), once it has a run
  bool is_untuned = false;
};

// Each is missing unless every run has it. Final loss, bytes and sim_seconds are those of the planned steps.
struct Figures {
  std::optional<Estimate> seconds_to_target, final_loss, bytes, bytes_to_target, samples_per_second,
      sim_seconds;
  std::optional<Estimate> goodput;  // of live runs
  std::optional<Estimate>
      loss_at_budget;                   // of a miss under a budget; a run that reached counts as the target
  std::optional<double> strategy_cost;  // the strategy's CPU time over the model's, where that is highest
  // In some run the strategy was on the CPU and the model was not. Such runs have no part in the cost.
  bool strategy_off_device = false;
};

struct LegStanding {
  std::string name;
  std::vector<int64_t> runs;       // the finished ones, in the order of the seeds
  std::vector<RunTiming> timings;  // of those, if there is a network
  Figures figures;
};

struct Standing {
  Entrant entrant;
  Result result = Result::reached;
  std::string reason{};  // for any result after `finished`
  Figures figures{};     // a seed's are geometric means over the legs
  std::vector<LegStanding> legs{};
  std::vector<int64_t> seeds{};
  std::optional<int> seeds_reached{};  // in every leg; none without a target
  // By seed, for paired tests.
  std::vector<double> log_seconds{};
  std::vector<double> losses{};  // that rank it without a time: at the budget if there is one, or else final
  // To the target, at ScoringRules::bandwidths, if every run got there, in time or not.
  std::vector<double> seconds_by_bandwidth{};
  bool has_budget = false;
  bool is_silent = true;  // no finished run's strategy sent a byte

  // Set by rank().
  size_t given_place = 0;
  std::optional<int> rank{};
  std::optional<bool> tied_with_next = false;  // none if their seeds cannot be paired
  bool pareto = false;

  std::optional<Estimate> speedup{};  // over a board's silent mark

  [[nodiscard]] bool is_ranked() const { return result <= Result::missed; }
};

struct ScoringRules {
  std::optional<double> max_strategy_cost{};
  std::vector<double> bandwidths{};  // in bytes a second
};

Standing score(Store& store, Entrant entrant, const std::vector<Leg>& legs, const ScoringRules& rules = {});

}  // namespace locogym::results
