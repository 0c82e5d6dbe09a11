#pragma once

// All of one node between two steps, as bytes. Random streams and the place in the data follow from
// the step, so they need no saving. The exchange must be drained, and every node parked.

#include <string>
#include <string_view>

#include "harness/engine/node_runner.hpp"

namespace locogym {

// Throws std::runtime_error if the strategy holds a call in flight outside Node::pending().
std::string snapshot(NodeRunner& runner, Exchange& exchange);

// After init_node, and after Exchange::forget_strategy_calls() in every process.
void restore(NodeRunner& runner, Exchange& exchange, std::string_view saved);

}  // namespace locogym
