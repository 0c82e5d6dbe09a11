#include "harness/engine/live_plan.hpp"

#include <fmt/format.h>

#include <cmath>

#include "locogym/error.hpp"

namespace locogym {

void LivePlan::fit(int nodes, double step_flops) {
  const std::optional<double> step = network.fixed_step(nodes, step_flops);
  if (!step) {
    throw UsageError(fmt::format(
        "--clock live needs a compute time, and network '{}' has none; add step=100ms or tflops=30 to it",
        network.name));
  }
  step_seconds = *step;
  if (ends_at_steps) return;
  if (step_seconds == 0)
    throw UsageError(
        "steps that take no time may never fill --duration; add --steps, or raise the network's step");
  if (steps_in_duration() < 1) {
    throw UsageError(
        fmt::format("--duration, {:g} s, is shorter than a step, {:g} s; raise it", *duration, step_seconds));
  }
}

int64_t LivePlan::steps_in_duration() const {
  // The quotient of two decimals may fall just short of a whole number.
  const double steps = duration ? *duration / step_seconds * (1 + 1e-9) : INFINITY;
  return steps < 0x1p62 ? static_cast<int64_t>(steps) : INT64_MAX;
}

}  // namespace locogym
