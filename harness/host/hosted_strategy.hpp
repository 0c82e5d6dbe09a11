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

}  // namespace locogym
