#include "results/store/regression_history.hpp"

namespace locogym::results {

RegressionHistory::RegressionHistory(Store& store, std::string baseline)
    : store_(store),
      baseline_(std::move(baseline)),
      night_(store.database().value(
          "SELECT coalesce(max(night), 0) + 1 FROM regression_rows WHERE baseline = ?", {baseline_})) {}

void RegressionHistory::add(const std::string& strategy, const NightFigures& now,
                            const NightFigures& baseline, std::string_view verdict) {
  store_.rescue_if_moved();
  store_.database().execute(
      "INSERT INTO regression_rows (baseline, night, strategy, verdict, wire_bytes, val_loss, cost, "
      "baseline_wire_bytes, baseline_val_loss, baseline_cost) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
      {baseline_, night_, strategy, verdict, now.wire_bytes, now.val_loss, now.cost, baseline.wire_bytes,
       baseline.val_loss, baseline.cost});
}

Json RegressionHistory::rows() {
  return store_.database().rows("SELECT * FROM regressions WHERE baseline = ? ORDER BY night", {baseline_});
}

}  // namespace locogym::results
