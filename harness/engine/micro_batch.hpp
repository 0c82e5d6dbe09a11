#pragma once

#include <functional>

#include "harness/engine/replica.hpp"
#include "harness/engine/run_config.hpp"

namespace locogym {

// Runs a training pass over that many samples, and calls `at_peak` while its activations are held.
using TrialPass =
    std::function<void(Replica& replica, int64_t samples, const std::function<void()>& at_peak)>;

// For --micro-batch auto: the batch, halved until it fits beside the state of the nodes that share a
// device. Throws UsageError if not even one sample does.
int64_t fit_micro_batch(const Weights& weights, const RunConfig& config, const TrialPass& trial);

}  // namespace locogym
