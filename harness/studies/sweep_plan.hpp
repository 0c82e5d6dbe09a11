#pragma once

#include "harness/studies/sweep.hpp"

namespace locogym {

// Fills in the sweep's target, ranges, trials and settings, and returns a plan for each trial. A tuned
// sweep's trials come setting by setting.
std::vector<PlannedRun> plan_sweep(const std::filesystem::path& database, const SweepRequest& request,
                                   Sweep& sweep);

}  // namespace locogym
