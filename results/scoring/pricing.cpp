#include "results/scoring/pricing.hpp"

#include "harness/network/topology.hpp"
#include "results/scoring/stored_run.hpp"

namespace locogym::results {

Pricing::Pricing(const std::string& network) {
  if (!network.empty()) network_ = network_from(topology_of(network), network);
}

void Pricing::require_fit(const RunDescription& description) const {
  require_fit(Json{{"nodes", description.config["nodes"]}, {"environment", description.environment}});
}

void Pricing::require_fit(const Json& run) const {
  if (!network_) return;
  static_cast<void>(
      network_->fixed_step(run["nodes"].get<int>(), run["environment"].value("step_flops", 0.0)));
}

Json Pricing::run(Store& store, int64_t id) const {
  Json run = network_ ? priced_run(store, id) : store.run(id);
  if (const Json metrics = store.metrics(run); !metrics.empty()) run["metrics"] = metrics;
  return run;
}

Json Pricing::priced_run(Store& store, int64_t id) const {
  const StoredRun stored(store, id);
  const Timeline timeline = stored.timeline(*network_);
  Json run = stored.row();
  const Json merge_bytes = run["merge_bytes"];
  const int nodes = run["nodes"].get<int>();
  run["network"] = network_->name;
  run["sim_seconds"] = timeline.seconds();
  run["sim_compute_seconds"] = timeline.compute_seconds;
  run["sim_waiting_seconds"] = timeline.waiting_seconds();
  run["sim_merge_seconds"] =
      merge_bytes.is_null() ? Json() : Json(merge_seconds(timeline, merge_bytes, nodes, *network_));
  return run;
}

}  // namespace locogym::results
