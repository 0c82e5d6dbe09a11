#pragma once

// Replays a run's trace on a network, by the rules of docs/accounting.md.

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "results/json.hpp"
#include "results/network.hpp"

namespace locogym::results {

struct Timeline {
  // Simulated: when the slowest node had completed 0, 1, 2, ... steps. Entry 0 is the end of init_node.
  std::vector<double> seconds_by_step;
  // Simulated: when the calls that were issued by then had all left the links.
  std::vector<double> links_free_by_step;
  // Simulated: what a node spent computing, as a mean over nodes. For the rest it waited.
  double compute_seconds = 0;
  // Measured on the machine, summed over nodes. No network changes them.
  double model_cpu_seconds = 0;
  double strategy_cpu_seconds = 0;

  [[nodiscard]] double seconds() const { return seconds_by_step.back(); }
  [[nodiscard]] double waiting_seconds() const;
};

// `events` holds each node's trace. Throws InputError if the network does not fit the run
// (Network::fixed_step) or the trace is damaged.
Timeline replay_trace(std::span<const std::string> events, const Network& network, double step_flops);
// The same for a row of the view `runs`.
Timeline replay_run(const Json& run, std::span<const std::string> events, const Network& network);

// What forming the mean replica after `step` steps would add, from that evaluation's merge_bytes: the wait
// for calls still on the links, and an all-reduce. `timeline` is the run's on `network`.
double merge_seconds(const Timeline& timeline, size_t step, int64_t merge_bytes, int nodes,
                     const Network& network);

}  // namespace locogym::results
