#pragma once

#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "harness/comm/reduction.hpp"
#include "harness/comm/scheduler.hpp"
#include "harness/toolkit/channel.hpp"

namespace locogym {

// The nodes' calls do not fit together, or can never complete.
class CommunicationError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

template <class Archive>
void fields(Archive& archive, Signature& value) {
  archive(value.operation, value.dtype, value.elements, value.reduce, value.peer, value.tag);
}

// One node's call, from its issue until its result is taken.
struct PostedCall {
  Request request;
  int64_t number = 0;  // among its node's calls
  Signal completed;
  Reply reply;
  int64_t source_number = 0;  // a receive's: the number of the send that it met

  [[nodiscard]] int node() const { return request.group->members[request.rank]; }
};

// One collective: the members' calls by rank, null for those yet to come or in another process.
struct Meeting {
  std::shared_ptr<const Group> group;
  std::vector<std::shared_ptr<PostedCall>> calls;
  int missing = 0;  // of this process's members
};

// As in "all_reduce(sum) of 8 Float in the group [0, 2]".
std::string describe(const Signature& signature, const Group& group, int nodes);

bool all_agree(std::span<const Signature> signatures);
// Throws CommunicationError, naming every member's call, unless the signatures (by rank) agree.
void require_agreement(std::span<const Signature> signatures, const Group& group, int nodes);

bool is_reduction(Operation operation);

// For an operation that only moves data: the piece that rank `from`, which gave `inputs`, sends to
// rank `to`. Undefined if it sends none.
at::Tensor piece_for(const Signature& signature, std::span<const at::Tensor> inputs, int from, int to,
                     int size);

// Fills in the replies of a meeting whose members are all in this process.
void complete(const Meeting& meeting, const ParallelFor& parallel_for);

}  // namespace locogym
