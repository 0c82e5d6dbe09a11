#pragma once

// What a message or a collective asks of the links: the table of docs/accounting.md.

#include <span>
#include <vector>

#include "harness/network/accounting.hpp"
#include "harness/network/network.hpp"

namespace locogym {

// All its loads advance in proportion, so that they end together.
struct Transfer {
  struct Load {
    int node = 0;
    double path_bandwidth = 0;  // of the slowest path that it takes from or to this node, uplinks aside
    double sent = 0;            // bytes
    double received = 0;
  };

  std::vector<Load> loads;
  double most_bytes_per_second = 0;  // for its largest load
  double latency = 0;                // from its last byte's leaving to its result
};

// Between two different nodes.
Transfer message_transfer(const Network& network, int from, int to, int64_t bytes);

// The links among two or more nodes.
class GroupLinks {
 public:
  GroupLinks(const Network& network, std::span<const int> members);

  // `calls` are the members' parts in one collective, in any order.
  [[nodiscard]] Transfer transfer(std::span<const Call> calls) const;

 private:
  Link worst_;
  std::vector<Transfer::Load> empty_loads_;  // by rank
};

}  // namespace locogym
