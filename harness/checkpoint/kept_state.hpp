#pragma once

// What a checkpoint keeps of Node::state(), counter() and pending(), whether the strategy runs in the harness
// or in a child.

#include <functional>
#include <map>
#include <string>

#include "harness/engine/local_node.hpp"

namespace locogym {

struct KeptTensor {
  at::Tensor values;
  bool on_host = false;
};

struct KeptWork {
  int64_t call = 0;  // its number on the node's channel
  std::vector<int64_t> result_shape;
  bool on_host = false;
};

struct KeptState {
  std::map<std::string, KeptTensor> tensors;
  std::map<std::string, int64_t> counters;
  std::map<std::string, KeptWork> pending;
};

// A call that `number_of` does not know needs no keeping.
KeptState keep_state(LocalNode& node, const std::function<std::optional<int64_t>(Ticket&)>& number_of);

// After init_node. `reopen` gives the ticket and the operation of a call that is still in flight.
using ReopenCall = std::function<std::pair<std::shared_ptr<Ticket>, Operation>(int64_t call)>;
void restore_state(LocalNode& node, const KeptState& kept, at::Device device, const ReopenCall& reopen);

// Copies `values` into `tensor`, or throws if they have another shape or dtype.
void refill(const at::Tensor& tensor, const at::Tensor& values, std::string_view name);

}  // namespace locogym
