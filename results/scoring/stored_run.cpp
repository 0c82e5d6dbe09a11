#include "results/scoring/stored_run.hpp"

#include <cmath>

#include "locogym/error.hpp"

namespace locogym::results {

StoredRun::StoredRun(Store& store, int64_t id) {
  std::tie(row_, trace_) = store.run_with_trace(id);
  evaluations_ =
      store.database().rows("SELECT * FROM evaluations WHERE run_id = ? AND step <= ? ORDER BY step",
                            {id, row_["steps"].get<int64_t>()});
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
  return !mean || (node0 && node0->seconds <= mean->seconds) ? node0 : mean;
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
    if (merge_network != nullptr && after["merge_bytes"] != 0) {
      // The transfers of later steps would share the links with those that the merge waits for.
      const Timeline so_far = this->timeline(*merge_network, after["step"]);
      cost.seconds += merge_seconds(so_far, after["merge_bytes"], row_["nodes"], *merge_network);
      cost.bytes += after["merge_bytes"].get<double>();
    }
    return cost;
  }
  return std::nullopt;
}

Json StoredRun::timing(const Timeline& timeline) const {
  Json steps = Json::array();
  Json seconds = Json::array();
  for (const Json& evaluation : evaluations_) {
    steps.push_back(evaluation["step"]);
    seconds.push_back(timeline.seconds_by_step.at(evaluation["step"].get<size_t>()));
  }
  return {{"run", row_["id"]},
          {"steps", steps},
          {"seconds", seconds},
          {"compute_seconds", timeline.compute_seconds},
          {"waiting_seconds", timeline.waiting_seconds()}};
}

}  // namespace locogym::results
