#pragma once

#include <optional>
#include <string>

#include "harness/network/network.hpp"
#include "results/scoring/stored_run.hpp"
#include "results/store/run_writer.hpp"

namespace locogym::results {

// What --network does for a command that prints runs.
class Pricing {
 public:
  // `network` is the flag's text, or empty for none. Refuses a bad one, and a target with no network.
  explicit Pricing(const std::string& network, std::optional<double> target_loss = {});

  // Refuses, before it trains, a run that the network cannot price.
  void require_fit(const RunDescription& description) const;

  // The run's row of the view `runs`. With a network, or on the live clock, it also has `network`,
  // `sim_seconds`, `sim_compute_seconds`, `sim_waiting_seconds` and `sim_merge_seconds`; with a target,
  // `target_loss`, `seconds_to_target` and `bytes_to_target`. If its model has further figures, they are
  // under `metrics`, and those of domains under `val_loss_by_domain`.
  Json run(Store& store, int64_t id) const;
  // It needs a network.
  RunTiming timing(const StoredRun& stored) const;

  [[nodiscard]] const std::optional<Network>& network() const { return network_; }
  [[nodiscard]] std::optional<double> target_loss() const { return target_loss_; }

 private:
  std::optional<Network> network_;
  std::optional<double> target_loss_;
};

// Throws UsageError if the network cannot price, or play, such a run.
void require_fit(const Network& network, const RunDescription& description);

// Throws UsageError unless the value of --target-loss is a finite number, and there is a clock to score it
// by.
void require_scorable(std::optional<double> target_loss, bool has_network, std::string_view remedy);

}  // namespace locogym::results
