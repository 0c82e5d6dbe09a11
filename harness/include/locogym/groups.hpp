#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "locogym/strategy.hpp"

namespace locogym {

struct ShuffledNodes {
  std::vector<int> order;
  std::vector<int> places;  // by node, in `order`
};

// As shared_random().permutation(num_nodes()). Nodes that draw alike share the work, and each is charged it.
std::shared_ptr<const ShuffledNodes> shuffled_nodes(Node& node);

// Shuffles the nodes by the shared stream, cuts them into groups of `size`, of which the last may be
// smaller, and returns this node's.
Communicator random_group(Node& node, int size);

}  // namespace locogym
