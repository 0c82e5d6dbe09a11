#include "results/scoring/budget.hpp"

#include <fmt/format.h>

#include <cmath>

#include "harness/base/json_input.hpp"
#include "harness/network/topology.hpp"
#include "locogym/error.hpp"

namespace locogym::results {

Verdict verdict_on(const RunTiming& timing, double budget_seconds) {
  const double slack = 1e-9 * budget_seconds;  // a sum of steps of 0.1 s is not exact
  // While the mean replica's merge is under way, node 0 may still get there first.
  if (timing.crossing && timing.crossing->seconds <= std::min(budget_seconds, timing.total_seconds) + slack)
    return Verdict::reached;
  return timing.total_seconds >= budget_seconds - slack ? Verdict::out_of_time : Verdict::too_early_to_tell;
}

double loss_within(const StoredRun& run, const RunTiming& timing, double budget_seconds) {
  const std::vector<double> lowest = run.lowest_losses();
  const size_t next = std::ranges::upper_bound(timing.seconds, budget_seconds) - timing.seconds.begin();
  if (next == 0) return lowest.front();
  if (next == timing.seconds.size()) return lowest.back();
  const double share =
      (budget_seconds - timing.seconds[next - 1]) / (timing.seconds[next] - timing.seconds[next - 1]);
  return std::lerp(lowest[next - 1], lowest[next], share);
}

Json Overtime::setting(double target_loss, double budget_seconds, const Json& topology) {
  return {{"target_loss", target_loss}, {"budget_seconds", budget_seconds}, {"topology", topology}};
}

Overtime::Overtime(const Json& setting, int nodes, double step_flops) {
  require_known_keys(setting, {"target_loss", "budget_seconds", "topology"}, "'overtime'");
  for (const char* key : {"target_loss", "budget_seconds"}) {
    if (const Json value = setting.value(key, Json()); !value.is_number())
      throw UsageError(fmt::format("'{}' of 'overtime' is {:.80}; give a number", key, dump(value)));
  }
  target_loss_ = setting["target_loss"];
  budget_seconds_ = setting["budget_seconds"];
  network_ = network_from(setting.value("topology", Json()), "overtime.topology");
  // Measured times would make the run's length a matter of chance, and free steps would never end it.
  if (network_.fixed_step(nodes, step_flops).value_or(0) <= 0) {
    throw UsageError(
        "a budget of simulated time needs steps that take a fixed time above zero; give the network one, as "
        "in step=50ms");
  }
}

bool Overtime::is_needed_by(const StoredRun& run) const {
  const RunTiming timing = run.timing(run.timeline(network_), network_, target_loss_);
  return verdict_on(timing, budget_seconds_) == Verdict::too_early_to_tell;
}

}  // namespace locogym::results
