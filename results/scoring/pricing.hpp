#pragma once

#include <optional>
#include <string>

#include "harness/network/network.hpp"
#include "results/store/run_writer.hpp"

namespace locogym::results {

inline constexpr const char* kNetworkHelp =
    "a preset (datacenter, lan, cloud, wan, broadband), a JSON topology or "
    "link:bandwidth=100Mbit,latency=20ms";

// What --network does for a command that prints runs.
class Pricing {
 public:
  // `network` is the flag's text, or empty for none. Refuses a bad one.
  explicit Pricing(const std::string& network);

  // Refuses, before it trains, a run that the network cannot price.
  void require_fit(const RunDescription& description) const;
  // The same for a row of the view `runs`.
  void require_fit(const Json& run) const;

  // The run's row of the view `runs`. With a network it also has `network`, `sim_seconds`,
  // `sim_compute_seconds`, `sim_waiting_seconds` and `sim_merge_seconds`. If its model has further
  // figures, they are under `metrics`.
  Json run(Store& store, int64_t id) const;

  [[nodiscard]] const std::optional<Network>& network() const { return network_; }

 private:
  [[nodiscard]] Json priced_run(Store& store, int64_t id) const;

  std::optional<Network> network_;
};

}  // namespace locogym::results
