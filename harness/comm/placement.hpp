#pragma once

#include <cstdint>

namespace locogym {

// The nodes that one process hosts.
struct NodeShare {
  int first = 0;
  int count = 0;

  [[nodiscard]] int end() const { return first + count; }
  [[nodiscard]] bool holds(int node) const { return node >= first && node < end(); }
};

// Which process hosts which node: contiguous shares, as even as can be. There are no more processes
// than nodes.
struct Placement {
  int nodes = 1;
  int processes = 1;

  [[nodiscard]] int first_node(int process) const {
    return static_cast<int>(int64_t{process} * nodes / processes);
  }
  [[nodiscard]] NodeShare share(int process) const {
    return {first_node(process), first_node(process + 1) - first_node(process)};
  }
  [[nodiscard]] int process_of(int node) const {
    return static_cast<int>(((node + int64_t{1}) * processes - 1) / nodes);
  }
};

}  // namespace locogym
