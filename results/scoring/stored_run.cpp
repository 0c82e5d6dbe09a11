#include "results/scoring/stored_run.hpp"

#include <fmt/format.h>

#include <cmath>

#include "harness/network/topology.hpp"
#include "locogym/error.hpp"

namespace locogym::results {

StoredRun::StoredRun(Store& store, int64_t id) {
  std::tie(row_, trace_) = store.run_with_trace(id);
  evaluations_ = store.evaluations(row_);
  if (is_live(row_["config"]))
    own_network_ = network_from(row_["config"]["topology"], row_["environment"]["network"]);
}

std::vector<double> StoredRun::lowest_losses() const {
  std::vector<double> losses;
  double lowest = INFINITY;
  for (const Json& row : evaluations_) {
    for (const char* column : {"val_loss", "node0_loss"}) {
      if (row[column].is_number()) lowest = std::min(lowest, row[column].get<double>());
    }
    losses.push_back(lowest);
  }
  return losses;
}

std::map<int64_t, double> StoredRun::lowest_losses_by_step() const {
  const double step =
      ends_by_time_alone() ? *own_network_->fixed_step(row_["nodes"], row_["environment"]["step_flops"]) : 0;
  const std::vector<double> losses = lowest_losses();
  std::map<int64_t, double> curve;
  for (size_t i = 0; i < losses.size(); ++i) {
    const Json& row = evaluations_[i];
    curve[step > 0 ? std::llround(row["sim_seconds"].get<double>() / step) : row["step"].get<int64_t>()] =
        losses[i];
  }
  return curve;
}

Timeline StoredRun::timeline(const Network& network) const {
  if (!own_network_) return replay(network, row_["steps"]);
  if (!own_network_->is_same_as(network)) {
    throw UsageError(
        fmt::format("a run on the live clock belongs to its network, '{}' as that was then, and "
                    "cannot be priced on '{}'. Leave out --network, or run it again on that one.",
                    own_network_->name, network.name));
  }
  return {.seconds_by_step = {row_.value("sim_seconds", 0.0)},
          .compute_seconds = row_.value("sim_compute_seconds", 0.0),
          .model_cpu_seconds = row_.value("model_cpu_seconds", 0.0),
          .strategy_cpu_seconds = row_.value("strategy_cpu_seconds", 0.0)};
}

double StoredRun::seconds_at(const Json& evaluation, const Timeline& timeline) const {
  return own_network_ ? evaluation["sim_seconds"].get<double>()
                      : timeline.seconds_by_step.at(evaluation["step"].get<size_t>());
}

double StoredRun::merge_seconds_at(const Json& evaluation, const Network& network,
                                   const Timeline* so_far) const {
  if (own_network_) return evaluation["merge_seconds"];
  // The transfers of later steps would share the links with those that the merge waits for.
  return merge_seconds(so_far != nullptr ? *so_far : replay(network, evaluation["step"]),
                       evaluation["merge_bytes"], row_["nodes"], network);
}

Timeline StoredRun::replay(const Network& network, size_t steps) const {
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
    return Crossing{seconds_at(row, timeline), row["wire_bytes"].get<double>()};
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
      cost.merge_seconds = merge_seconds_at(after, *merge_network, nullptr);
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
  if (own_network_) {
    timing.is_live = true;
    timing.waiting_seconds = row_.value("sim_waiting_seconds", 0.0);
    timing.down_seconds = row_.value("sim_down_seconds", 0.0);
    timing.planned_seconds =
        std::min(timing.total_seconds, row_["config"].value("duration", timing.total_seconds));
  } else {
    timing.planned_seconds =
        timeline.seconds_by_step.at(std::min(row_["steps"], row_["planned_steps"]).get<size_t>());
  }
  for (const Json& evaluation : evaluations_) {
    timing.steps.push_back(evaluation["step"]);
    timing.seconds.push_back(seconds_at(evaluation, timeline));
  }
  if (!row_["merge_bytes"].is_null())
    timing.last_merge_seconds = merge_seconds_at(evaluations_.back(), network, &timeline);
  return timing;
}

}  // namespace locogym::results
