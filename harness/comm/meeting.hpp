#pragma once

#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "harness/comm/reduction.hpp"
#include "harness/comm/scheduler.hpp"
#include "harness/network/accounting.hpp"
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
  // On the live clock: who waits for it, the step in which it was issued, and when its result came.
  int owner = 0;
  int64_t step = 0;
  double arrival = 0;

  [[nodiscard]] int node() const { return request.group->node_at(request.rank); }
};

// One collective: the members' calls by rank, null for those yet to come or in another process.
struct Meeting {
  std::shared_ptr<const Group> group;
  std::vector<std::shared_ptr<PostedCall>> calls;
  int missing = 0;  // of this process's members
};

// As the meter sees it.
Call call_of(const Request& request);

// As in "all_reduce(sum) of 8 Float in the group [0, 2]".
std::string describe(const Signature& signature, const Group& group, int nodes);

// The reply to a call that cannot complete without the `absent` nodes, which `are` as in "down".
Reply lost_reply(const Request& request, int nodes, std::vector<int> absent, std::string_view are = "down");

bool all_agree(std::span<const Signature> signatures);
// Throws CommunicationError, naming every member's call, unless the signatures (by rank) agree.
void require_agreement(std::span<const Signature> signatures, const Group& group, int nodes);
// The same of the calls that it has.
void require_agreement(const Meeting& meeting, int nodes);
// For one that some members have issued, and others of `here` have not.
CommunicationError left_unfinished(const Meeting& meeting, NodeShare here, int nodes);

bool is_reduction(Operation operation);

// For an operation that only moves data: the piece that the maker of `request` sends to rank `to`.
// Undefined if it sends none.
at::Tensor piece_for(const Request& request, int to);
bool is_all_gather(Operation operation);

// Fills in the replies of a meeting whose members are all in this process.
void complete(const Meeting& meeting, const ParallelFor& parallel_for);

}  // namespace locogym
