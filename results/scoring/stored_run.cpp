#include "results/scoring/stored_run.hpp"

#include <cmath>

#include "locogym/error.hpp"

namespace locogym::results {

StoredRun::StoredRun(Store& store, int64_t id) {
  std::tie(row_, trace_) = store.run_with_trace(id);
  evaluations_ = store.evaluations(row_);
}

std::map<int64_t, double> StoredRun::lowest_losses() const {
  std::map<int64_t, double> curve;
  double lowest = INFINITY;
  for (const Json& row : evaluations_) {
    for (const char* column : {"val_loss", "node0_loss"}) {
      if (row[column].is_number()) lowest = std::min(lowest, row[column].get<double>());
    }
    curve[row["step"]] = lowest;
  }
  return curve;
}

Timeline StoredRun::timeline(const Network& network, size_t steps) const {
  Timeline timeline = replay_trace(trace_, network, row_["environment"].value("step_flops", 0.0), steps);
  if (timeline.seconds_by_step.size() != steps + 1)
    throw UsageError("the run's stored trace lacks some of its steps; run it again");
  return timeline;
}

std::optional<Crossing> StoredRun::crossing(double target, const Timeline& timeline,
                                            const Network& network) const {
  const std::optional<Crossing> mean = first_crossing("val_loss", target, timeline, &network);
  const std::optional<Crossing> node0 = first_crossing("node0_loss", target, timeline, nullptr);
  if (!mean || !node0) return mean ? mean : node0;
  const bool is_same =
      node0->seconds == mean->seconds && node0->bytes == mean->bytes;  // as when replicas agree
  return is_same || mean->seconds < node0->seconds ? mean : node0;
}

std::optional<Crossing> StoredRun::first_crossing(const char* column, double target, const Timeline& timeline,
                                                  const Network* merge_network) const {
  const auto loss_of = [&](const Json& row) {
    return row[column].is_number() ? row[column].get<double>() : NAN;
  };
  const auto cost_of = [&](const Json& row) {
    return Crossing{timeline.seconds_by_step.at(row["step"].get<size_t>()), row["wire_bytes"].get<double>()};
  };
  for (size_t i = 0; i < evaluations_.size(); ++i) {
    const Json& after = evaluations_[i];
    if (!(loss_of(after) <= target)) continue;
    Crossing cost = cost_of(after);
    if (i > 0 && std::isfinite(loss_of(evaluations_[i - 1]))) {
      const Json& before = evaluations_[i - 1];
      const double share = (loss_of(before) - target) / (loss_of(before) - loss_of(after));
      cost = {std::lerp(cost_of(before).seconds, cost.seconds, share),
              std::lerp(cost_of(before).bytes, cost.bytes, share)};
    }
    cost.by_node0 = merge_network == nullptr;
    if (merge_network != nullptr && after["merge_bytes"] != 0) {
      // The transfers of later steps would share the links with those that the merge waits for.
      const Timeline so_far = this->timeline(*merge_network, after["step"]);
      cost.merge_seconds = merge_seconds(so_far, after["merge_bytes"], row_["nodes"], *merge_network);
      cost.seconds += cost.merge_seconds;
      cost.bytes += after["merge_bytes"].get<double>();
    }
    return cost;
  }
  return std::nullopt;
}

RunTiming StoredRun::timing(const Timeline& timeline, const Network& network,
                            std::optional<double> target) const {
  RunTiming timing{row_["id"],
                   {},
                   {},
                   timeline.seconds(),
                   timeline.compute_seconds,
                   timeline.waiting_seconds(),
                   0,
                   target ? crossing(*target, timeline, network) : std::nullopt};
  timing.planned_seconds =
      timeline.seconds_by_step.at(std::min(row_["steps"], row_["planned_steps"]).get<size_t>());
  for (const Json& evaluation : evaluations_) {
    timing.steps.push_back(evaluation["step"]);
    timing.seconds.push_back(timeline.seconds_by_step.at(timing.steps.back()));
  }
  if (!row_["merge_bytes"].is_null())
    timing.last_merge_seconds = merge_seconds(timeline, row_["merge_bytes"], row_["nodes"], network);
  return timing;
}

}  // namespace locogym::results
