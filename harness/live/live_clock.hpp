#pragma once

// This header needs no tensors.

#include <memory>

#include "harness/engine/live_plan.hpp"

namespace locogym {

class Pacing;

// The pacing of one run of that many nodes, for its TrainingPlan.
std::shared_ptr<Pacing> live_clock(const LivePlan& plan, int nodes);

}  // namespace locogym
