#pragma once

#include <algorithm>

#include "locogym/strategy.hpp"

namespace locogym {

// Shuffles the nodes by the shared stream, cuts them into groups of `size`, of which the last may be
// smaller, and returns this node's.
inline Communicator random_group(Node& node, int size) {
  const int nodes = node.num_nodes();
  if (size >= nodes) return node.comm();
  const at::Tensor shuffled = node.shared_random().permutation(nodes);
  const auto* order = shuffled.const_data_ptr<int64_t>();
  const int64_t first = (std::find(order, order + nodes, node.rank()) - order) / size * size;
  std::vector<int> members(order + first, order + std::min<int64_t>(first + size, nodes));
  std::ranges::sort(members);
  return node.comm().subgroup(members);
}

}  // namespace locogym
