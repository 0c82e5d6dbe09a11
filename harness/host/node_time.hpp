#pragma once

// A Workload is not told which node's meter to charge, and a node's clock cannot see a child process.

#include <cstdint>

#include "harness/plugins/catalogue.hpp"

namespace locogym {

// The same strategies, each of which also notes its node's meter as that of the thread that it runs on.
StrategySource noting_meters(StrategySource source);

// Adds to the model time of the node whose step this thread is running.
void charge_this_node(int64_t nanoseconds);

}  // namespace locogym
