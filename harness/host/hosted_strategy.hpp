#pragma once

#include <functional>
#include <memory>

#include "harness/engine/training.hpp"
#include "harness/host/guest.hpp"

namespace locogym {

// How to run a strategy in child processes, one for each node.
struct Hosting {
  GuestStarter start;
  bool sandbox = false;
  // What the child needs to find the strategy. The node's place and the model's tensors are added.
  Message load;
  std::optional<Code> python{};  // of a Python file, which learns from its children what they read
  // If set, it sees each tensor that a node hands to its communicator, on that node's thread.
  std::function<void(const at::Tensor&)> inspect{};
};

// Makes the adapter that stands in for each node's child.
StrategyMaker hosted_strategy(const Hosting& hosting);

// What a node is asked, wherever it runs. `tensors` describes the model's.
Message load_request(const Hosting& hosting, const LocalNode& node, Json tensors);
// `kind` is init_node, zero_grad or step. It carries each table's touched rows.
Message training_request(const char* kind, const LocalNode& node);
// From the reply to that: {curves: names}, with their values as one tensor, and perhaps {learning_rate}.
void record_news(const Message& done, LocalNode& node);

}  // namespace locogym
