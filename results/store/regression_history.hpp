#pragma once

#include "results/store/store.hpp"

namespace locogym::results {

// Over a strategy's seeds: the sum, the mean and the median.
struct NightFigures {
  int64_t wire_bytes = 0;
  double val_loss = 0;
  double cost = 0;
};

// The view `regressions`. A night is one call of `regress`.
class RegressionHistory {
 public:
  RegressionHistory(Store& store, std::string baseline);
  // Adds to tonight's rows. `verdict` is passed, failed or accepted.
  void add(const std::string& strategy, const NightFigures& now, const NightFigures& baseline,
           std::string_view verdict);
  Json rows();

 private:
  Store& store_;
  std::string baseline_;
  int64_t night_;
};

}  // namespace locogym::results
