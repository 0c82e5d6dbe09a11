#pragma once

// Whether a run fits in memory, found out before it starts: Linux kills a process that overdraws.

#include <functional>

#include "harness/engine/run_config.hpp"
#include "harness/engine/workload.hpp"

namespace locogym {

// Throws UsageError, with the estimate, unless the CPU's memory holds this process's share of the replicas.
void require_room_for_replicas(const Layout& layout, const RunConfig& config);

// The same for that many replicas on a GPU.
void require_room_on_device(const Layout& layout, at::Device device, int64_t nodes);

// Runs a forward and backward pass over that many samples a node.
using TrialPass = std::function<void(Replica& replica, int64_t samples)>;

// The micro-batch to use: the one given, or for `auto` the batch, halved until it fits beside the nodes that
// share a device. Throws UsageError if none does, or if on a CPU the one given would not.
int64_t fit_micro_batch(const Workload& workload, const RunConfig& config, const TrialPass& trial);

// How many ranks have nodes on one GPU, and so share its memory.
int64_t ranks_a_gpu(const RunConfig& config);

// How many of this rank's `nodes` on a GPU can take passes of `samples` as one stack; at least 1.
int64_t fit_stack(const Weights& start, at::Device device, int64_t nodes, int64_t ranks, int64_t samples,
                  const TrialPass& trial);

}  // namespace locogym
