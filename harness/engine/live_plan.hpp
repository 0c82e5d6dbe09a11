#pragma once

#include <cstdint>
#include <optional>

#include "harness/network/network.hpp"

namespace locogym {

// What a run on the live clock has beside its TrainingPlan.
struct LivePlan {
  Network network;
  std::optional<double> duration{};
  bool ends_at_steps = true;  // whether a node stops after the plan's steps
  double step_seconds = 0;    // of a node that nothing slows

  // Sets step_seconds. Throws UsageError unless the network fits the run and has a compute time, and the
  // run would end.
  void fit(int nodes, double step_flops);
  // How many such steps the duration holds; INT64_MAX if nothing limits them.
  [[nodiscard]] int64_t steps_in_duration() const;
};

}  // namespace locogym
