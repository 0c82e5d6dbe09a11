#pragma once

// All of one node between two steps, as bytes. Random streams and the place in the data follow from
// the step, so they need no saving. The exchange must be drained, and every node parked.

#include <string>
#include <string_view>

#include "harness/checkpoint/kept_state.hpp"
#include "harness/comm/exchange.hpp"
#include "harness/engine/node_runner.hpp"

namespace locogym {

// Throws std::runtime_error if the strategy holds a call in flight outside Node::pending().
std::string snapshot(NodeRunner& runner, Exchange& exchange);

// After init_node, and after Exchange::forget_strategy_calls() in every process.
void restore(NodeRunner& runner, Exchange& exchange, std::string_view saved);

// The same of a node on the live clock, for one that returns. It stays in memory, and leaves out the messages
// that wait for the node. Only the node itself need be between two steps.
struct Handover {
  std::vector<at::Tensor> regions;
  std::map<int, at::Tensor> touched_rows;
  KeptState state;
  std::string strategy;
  Carrier::Calls calls;  // the node's own, of state.pending
  int64_t next_call = 0;
  int64_t bytes = 0;  // of all but those calls' results
};

// Throws as snapshot() does.
Handover hand_over(NodeRunner& runner);

// After init_node. `calls` stand in for the handover's.
void take_over(NodeRunner& runner, const Handover& handover, const Carrier::Calls& calls);

}  // namespace locogym
