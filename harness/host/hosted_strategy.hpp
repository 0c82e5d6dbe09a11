#pragma once

#include <functional>
#include <memory>

#include "harness/host/guest.hpp"
#include "locogym/strategy.hpp"

namespace locogym {

// How to run a strategy in child processes, one for each node.
struct Hosting {
  GuestStarter start;
  bool sandbox = false;
  // What the child needs to find the strategy. The node's place and the model's tensors are added.
  Message load;
  // If set, it sees each tensor that a node hands to its communicator, on that node's thread.
  std::function<void(const at::Tensor&)> inspect{};
};

// The adapter. Its node must be a LocalNode whose channel is an Endpoint.
std::shared_ptr<Strategy> hosted_strategy(std::shared_ptr<const Hosting> hosting);

}  // namespace locogym
