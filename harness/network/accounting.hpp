#pragma once

#include <cstdint>
#include <vector>

#include "harness/network/operation.hpp"

namespace locogym {

// One node's part in one operation, as the meter and the network clock see it.
struct Call {
  Operation operation = Operation::barrier;
  int group_size = 1;
  int rank = 0;  // the caller's, in the group
  int peer = 0;  // the root, destination or source, in the group; -1 for any source
  // S of docs/accounting.md: the tensor that this node handed over, or one piece of a scatter.
  int64_t bytes = 0;
  std::vector<int64_t> piece_bytes{};  // all_to_all only: to each rank

  bool operator==(const Call&) const = default;
};

// What the unequal all-gather adds to each piece, to carry its length.
inline constexpr int64_t kLengthBytes = 4;

// The caller's share of the operation's wire bytes. The members' shares add up to the table's figure.
int64_t bytes_sent(const Call& call);

}  // namespace locogym
