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
};

// A run, read once so that it can be priced on many networks.
class StoredRun {
 public:
  StoredRun(Store& store, int64_t id);

  // Its row of the view `runs`.
  [[nodiscard]] const Json& row() const { return row_; }
  // Its rows of the view `evaluations`.
  [[nodiscard]] const Json& evaluations() const { return evaluations_; }
  // By step, the lowest loss so far of the mean replica or node 0, either of which may be scored.
  [[nodiscard]] std::map<int64_t, double> lowest_losses() const;
  [[nodiscard]] Timeline timeline(const Network& network) const { return timeline(network, row_["steps"]); }
  // As if the run had ended after that many steps.
  [[nodiscard]] Timeline timeline(const Network& network, size_t steps) const;

  // The first crossing of `target`, interpolated between evaluations: the earlier of the mean replica's,
  // which pays for the merge, and node 0's, which does not. `timeline` is this run's on `network`.
  [[nodiscard]] std::optional<Crossing> crossing(double target, const Timeline& timeline,
                                                 const Network& network) const;

  [[nodiscard]] RunTiming timing(const Timeline& timeline, const Network& network,
                                 std::optional<double> target) const;

 private:
  [[nodiscard]] std::optional<Crossing> first_crossing(const char* column, double target,
                                                       const Timeline& timeline,
                                                       const Network* merge_network) const;

  Json row_;
  std::vector<std::string> trace_;
  Json evaluations_;
};

}  // namespace locogym::results
