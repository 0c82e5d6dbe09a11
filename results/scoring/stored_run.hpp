#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "harness/network/network_clock.hpp"
#include "results/store/store.hpp"

namespace locogym::results {

// What it took to have a model at the target loss.
struct Crossing {
  double seconds = 0;  // simulated
  double bytes = 0;
  bool by_node0 = false;     // or else by the mean replica
  double merge_seconds = 0;  // the part of `seconds` that forms the mean
};

// A run on a network, as figures draw it.
struct RunTiming {
  int64_t run = 0;
  std::vector<int64_t> steps;   // of its evaluations
  std::vector<double> seconds;  // simulated, at each of them
  double total_seconds = 0;
  double compute_seconds = 0;
  double waiting_seconds = 0;
  double last_merge_seconds = 0;
  std::optional<Crossing> crossing;
  double planned_seconds = 0;  // `total_seconds` without any overtime
  bool is_live = false;
  double down_seconds = 0;
};

// A run, read once so that it can be priced on many networks. A live run has its times already, and
// whatever takes a network throws UsageError for any but its own.
class StoredRun {
 public:
  StoredRun(Store& store, int64_t id);

  // Its row of the view `runs`.
  [[nodiscard]] const Json& row() const { return row_; }
  // Its rows of the view `evaluations`.
  [[nodiscard]] const Json& evaluations() const { return evaluations_; }
  // Of a live run.
  [[nodiscard]] const std::optional<Network>& own_network() const { return own_network_; }
  [[nodiscard]] bool ends_by_time_alone() const { return !row_["config"].value("ends_at_steps", true); }
  // At each evaluation, the lowest loss so far of the mean replica or node 0, either of which may be scored.
  [[nodiscard]] std::vector<double> lowest_losses() const;
  // The same by step. A run that ends by time alone counts the steps that its time would hold, as its
  // evaluations do.
  [[nodiscard]] std::map<int64_t, double> lowest_losses_by_step() const;
  // A live run's `seconds_by_step` has only its end.
  [[nodiscard]] Timeline timeline(const Network& network) const;

  // The first crossing of `target`, interpolated between evaluations: the earlier of the mean replica's,
  // which pays for the merge, and node 0's, which does not. `timeline` is this run's on `network`.
  [[nodiscard]] std::optional<Crossing> crossing(double target, const Timeline& timeline,
                                                 const Network& network) const;

  [[nodiscard]] RunTiming timing(const Timeline& timeline, const Network& network,
                                 std::optional<double> target) const;

 private:
  // As if the run had ended after that many steps.
  [[nodiscard]] Timeline replay(const Network& network, size_t steps) const;
  [[nodiscard]] double seconds_at(const Json& evaluation, const Timeline& timeline) const;
  // `so_far` ends with that evaluation; null if that timeline is not at hand.
  [[nodiscard]] double merge_seconds_at(const Json& evaluation, const Network& network,
                                        const Timeline* so_far) const;
  [[nodiscard]] std::optional<Crossing> first_crossing(const char* column, double target,
                                                       const Timeline& timeline,
                                                       const Network* merge_network) const;

  Json row_;
  std::vector<std::string> trace_;
  Json evaluations_;
  std::optional<Network> own_network_;
};

}  // namespace locogym::results
