#include "results/scoring/pricing.hpp"

#include <fmt/format.h>

#include <cmath>

#include "harness/network/topology.hpp"
#include "locogym/error.hpp"

namespace locogym::results {

void require_scorable(std::optional<double> target_loss, bool has_network, std::string_view remedy) {
  if (!target_loss) return;
  if (!std::isfinite(*target_loss)) throw UsageError("--target-loss needs a finite number");
  if (!has_network)
    throw UsageError(fmt::format("--target-loss ranks by simulated time, so it needs {}", remedy));
}

Pricing::Pricing(const std::string& network, std::optional<double> target_loss) : target_loss_(target_loss) {
  require_scorable(target_loss, !network.empty(), "--network");
  if (!network.empty()) network_ = network_from(topology_of(network), network);
}

void require_fit(const Network& network, const RunDescription& description) {
  if (!is_live(description.config)) network.require_no_hazards();
  static_cast<void>(
      network.fixed_step(description.config["nodes"], description.environment.value("step_flops", 0.0)));
}

void Pricing::require_fit(const RunDescription& description) const {
  if (network_) results::require_fit(*network_, description);
}

RunTiming Pricing::timing(const StoredRun& stored) const {
  return stored.timing(stored.timeline(*network_), *network_, target_loss_);
}

Json Pricing::run(Store& store, int64_t id) const {
  Json run = store.run(id);
  if (network_ || is_live(run["config"])) {
    const StoredRun stored(store, id);
    const Network& network = network_ ? *network_ : *stored.own_network();
    const RunTiming timing = stored.timing(stored.timeline(network), network, target_loss_);
    run = stored.row();
    const Json merge = run["merge_bytes"].is_null() ? Json() : Json(timing.last_merge_seconds);
    run.update({{"network", network.name},
                {"sim_seconds", timing.total_seconds},
                {"sim_compute_seconds", timing.compute_seconds},
                {"sim_waiting_seconds", timing.waiting_seconds},
                {"sim_merge_seconds", merge}});
    // As on a board, only a finished run has a time.
    const bool counts = timing.crossing && run["status"] == "finished";
    if (target_loss_) {
      run.update({{"target_loss", *target_loss_},
                  {"seconds_to_target", counts ? Json(timing.crossing->seconds) : Json()},
                  {"bytes_to_target", counts ? Json(timing.crossing->bytes) : Json()}});
    }
  }
  const std::string of_domain = std::string(kValidationPrefix).append(kDomainLossPrefix);
  const Json metrics = store.metrics(run);
  for (const auto& [name, value] : metrics.items()) {
    (name.starts_with(of_domain) ? run["val_loss_by_domain"][name.substr(of_domain.size())]
                                 : run["metrics"][name]) = value;
  }
  return run;
}

}  // namespace locogym::results
