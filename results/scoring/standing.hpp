#pragma once

// One entry's figures on a suite. Nothing here looks at another entry.

#include <optional>
#include <string>
#include <vector>

#include "results/scoring/stored_run.hpp"
#include "results/store/trials.hpp"

namespace locogym::results {

class Standing {
 public:
  // In the board's order. An incomplete entry is a miss that has no final loss to be placed by.
  enum class Result : uint8_t { reached, missed, incomplete, failed };

  Standing(Store& store, const Suite& suite, const Network& network, Entry entry);

  [[nodiscard]] const Entry& entry() const { return entry_; }
  [[nodiscard]] Result result() const { return result_; }
  [[nodiscard]] bool is_ranked() const { return result_ <= Result::missed; }

  // What places a ranked entry among those of its result, for each seed; lower is better. It is the
  // logarithm of the time to target, or for a miss the final loss.
  [[nodiscard]] std::vector<double> score_by_seed() const;
  // The time to target on another network, for an entry that reached it.
  [[nodiscard]] double seconds_to_target(const Network& network) const;

  // The entry's line of the board. `with_timings` adds what the report needs to draw each run.
  [[nodiscard]] Json json(bool with_timings) const;

 private:
  struct Scored {
    StoredRun run;
    Timeline timeline;
    std::optional<Crossing> crossing;
  };
  using Figure = double (*)(const Scored&);
  using Workloads = std::span<const std::vector<Scored>>;

  void add_workload(Store& store, const SuiteWorkload& workload, const Network& network);
  void lower_to(Result result, std::string reason);
  // The largest over the workloads of the strategy's CPU time over the model's.
  static double strategy_cost(Workloads workloads);
  // For each seed, the geometric mean over the workloads. Empty if any run or figure is missing.
  [[nodiscard]] std::vector<double> by_seed(Workloads workloads, Figure figure) const;
  [[nodiscard]] Json figures(Workloads workloads) const;

  const Suite* suite_;
  Entry entry_;
  Result result_ = Result::reached;
  std::string reason_;
  std::vector<std::vector<Scored>> runs_;  // the finished ones, by workload, in the order of the seeds
};

}  // namespace locogym::results
