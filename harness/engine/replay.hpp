#pragma once

// Feeds recorded gradients to a strategy, through the real engine and communicator, with no model.
// docs/writing-a-strategy.md gives the case format. This header needs no tensors.

#include <optional>
#include <string>

#include "harness/plugins/catalogue.hpp"
#include "results/json.hpp"
#include "results/records.hpp"

namespace locogym {

struct ReplayResult {
  results::Outcome outcome;
  results::Json parameters;  // [node]{name: [values]}, if the run finished
  int64_t wire_bytes = 0;
  std::optional<std::string> mismatch;  // with the case's `expected`
};

// The case's own strategy, with its options.
Spec strategy_of_case(const results::Json& replay_case);

// Throws UsageError for a malformed case. `observer`, if any, hears of every step.
ReplayResult replay(const results::Json& replay_case, const StrategySource& strategy,
                    results::RunObserver* observer = nullptr);

}  // namespace locogym
