#pragma once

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
};

// A run, read once so that it can be priced on many networks.
class StoredRun {
 public:
  StoredRun(Store& store, int64_t id);

  // Its row of the view `runs`.
  [[nodiscard]] const Json& row() const { return row_; }
  [[nodiscard]] Timeline timeline(const Network& network) const { return timeline(network, row_["steps"]); }
  // As if the run had ended after that many steps.
  [[nodiscard]] Timeline timeline(const Network& network, size_t steps) const;

  // The first crossing of `target`, interpolated between evaluations: the earlier of the mean replica's,
  // which pays for the merge, and node 0's, which does not. `timeline` is this run's on `network`.
  [[nodiscard]] std::optional<Crossing> crossing(double target, const Timeline& timeline,
                                                 const Network& network) const;

  // For the report: the simulated seconds at each evaluation, and those of compute and of waiting.
  [[nodiscard]] Json timing(const Timeline& timeline) const;

 private:
  [[nodiscard]] std::optional<Crossing> first_crossing(const char* column, double target,
                                                       const Timeline& timeline,
                                                       const Network* merge_network) const;

  Json row_;
  std::vector<std::string> trace_;
  Json evaluations_;
};

}  // namespace locogym::results
