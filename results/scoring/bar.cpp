#include "results/scoring/bar.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "harness/network/topology.hpp"

namespace locogym::results {

std::map<int64_t, double> median_losses(Store& store, const std::vector<int64_t>& runs) {
  std::map<int64_t, std::vector<double>> by_step;
  for (const int64_t id : runs) {
    for (const auto& [step, loss] : StoredRun(store, id).lowest_losses_by_step())
      by_step[step].push_back(loss);
  }
  std::map<int64_t, double> medians;
  for (auto& [step, losses] : by_step) {
    std::ranges::sort(losses);
    medians[step] = std::midpoint(losses[(losses.size() - 1) / 2], losses[losses.size() / 2]);
  }
  return medians;
}

std::optional<std::string> why_hopeless(const StoredRun& run, const Bar& bar) {
  const std::map<int64_t, double> curve = run.lowest_losses_by_step();
  if (curve.size() < 2) return std::nullopt;
  const auto [step, loss] = *curve.rbegin();
  if (loss <= bar.goal_loss) return std::nullopt;
  const std::string so_far =
      run.ends_by_time_alone() ? fmt::format("{} steps' time", step) : fmt::format("{} steps", step);
  auto last_step = run.row()["planned_steps"].get<double>();
  if (!bar.topology.is_null()) {
    const Network network = network_from(bar.topology, "the sweep's");
    const double seconds = run.timing(run.timeline(network), network, std::nullopt).seconds.back();
    if (seconds > bar.leader_seconds) {
      return fmt::format("after {} and {:.4g} s it is short of {:.4g}, which the leader reached in {:.4g} s",
                         so_far, seconds, bar.goal_loss, bar.leader_seconds);
    }
    if (run.row()["config"].contains("overtime"))
      last_step = static_cast<double>(step) * bar.leader_seconds / seconds;
  }
  const double steps_left = last_step - static_cast<double>(step);
  const auto median = bar.median_loss.find(step);
  if (4 * steps_left > 3 * last_step || median == bar.median_loss.end() || loss <= median->second)
    return std::nullopt;
  // Loss curves flatten, so a straight line through the later half of one is a hopeful guess.
  const auto [earlier_step, earlier_loss] =
      *std::prev(curve.upper_bound(std::max(step / 2, curve.begin()->first)));
  const double pace = (earlier_loss - loss) / static_cast<double>(step - earlier_step);
  if (loss - pace * steps_left <= bar.goal_loss) return std::nullopt;
  return fmt::format("after {} its loss, {:.4f}, is above the median and falls too slowly to reach {:.4f}",
                     so_far, loss, bar.goal_loss);
}

}  // namespace locogym::results
