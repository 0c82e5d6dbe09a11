#pragma once

// Feeds recorded gradients to a strategy, through the real engine and communicator, with no model.
// docs/writing-a-strategy.md gives the case format. This header needs no tensors.

#include <optional>
#include <string>
#include <vector>

#include "harness/base/json.hpp"
#include "harness/engine/live_plan.hpp"
#include "locogym/options.hpp"
#include "results/store/records.hpp"

namespace locogym {

struct ReplayResult {
  results::Outcome outcome;
  Json parameters;  // [node]{name: [values]}, if the run finished
  int64_t wire_bytes = 0;
  std::optional<std::string> mismatch;  // with the case's `expected`
  std::vector<std::string> devices{};   // where each node's weights lay at the end
  Json live{};  // on the live clock: sim_seconds, steps_by_node, and the `scored` parameters
};

struct ReplaySettings {
  std::string devices = "cpu";  // as for a run
  bool sandbox = false;
  std::optional<LivePlan> live{};  // it need not have been fitted
};

// The case's own strategy, with its options.
Spec strategy_of_case(const Json& replay_case);

// Throws UsageError for a malformed case, or a device that is not there.
ReplayResult replay(const Json& replay_case, const Spec& strategy, const ReplaySettings& settings);

}  // namespace locogym
