#pragma once

// Whether a run fits in memory, found out before it starts: Linux kills a process that overdraws.

#include <functional>

#include "harness/engine/run_config.hpp"
#include "harness/engine/workload.hpp"

namespace locogym {

// Throws UsageError, with the estimate, unless the CPU's memory holds this process's share of the replicas.
void require_room_for_replicas(const Layout& layout, const RunConfig& config);

// Runs a forward and backward pass over that many samples.
using TrialPass = std::function<void(Replica& replica, int64_t samples)>;

// The micro-batch to use: the one given, or for `auto` the batch, halved until it fits beside the nodes that
// share a device. Throws UsageError if none does, or if on a CPU the one given would not.
int64_t fit_micro_batch(const Workload& workload, const RunConfig& config, const TrialPass& trial);

}  // namespace locogym
