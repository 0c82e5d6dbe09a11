#include "harness/comm/meeting.hpp"

#include <ATen/ATen.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>

namespace locogym {
namespace {

void complete_reduction(const Meeting& meeting, const ParallelFor& parallel_for) {
  const Signature& signature = meeting.calls.front()->request.signature;
  std::vector<Subtree> leaves;
  std::vector<at::Tensor> outputs;
  for (const auto& call : meeting.calls) {
    leaves.push_back({call->request.rank, 1, call->request.inputs.front()});
    if (call->request.in_place) outputs.push_back(call->request.inputs.front());
  }
  at::Tensor shared;
  if (outputs.size() < leaves.size()) outputs.push_back(shared = at::empty_like(leaves.front().value));
  reduce_subtrees(leaves, signature.reduce, outputs, parallel_for);

  const int64_t part = signature.elements / meeting.group->size();
  for (const auto& call : meeting.calls) {
    const int rank = call->request.rank;
    if (signature.operation == Operation::reduce_scatter) {
      call->reply.pieces = {shared.narrow(0, rank * part, part)};
    } else if (signature.operation == Operation::reduce ? rank == signature.peer : !call->request.in_place) {
      call->reply.pieces = {shared};
    }
  }
}

// Empty for the nodes that have no call in it.
std::vector<std::string> calls_by_node(const Meeting& meeting, const std::string& opening, int nodes) {
  std::vector<std::string> phrases(nodes);
  for (const auto& call : meeting.calls) {
    if (call) phrases[call->node()] = opening + describe(call->request.signature, *meeting.group, nodes);
  }
  return phrases;
}

CommunicationError mismatch(const std::vector<std::string>& phrases) {
  return CommunicationError{fmt::format("mismatched collectives ({}). Every member must make the same call.",
                                        group_by_phrase(phrases))};
}

}  // namespace

Call call_of(const Request& request) {
  const Signature& signature = request.signature;
  Call call{signature.operation, request.group->size(), request.rank, signature.peer,
            signature.elements * static_cast<int64_t>(at::elementSize(signature.dtype))};
  if (signature.operation == Operation::all_gather_unequal) {
    call.bytes = static_cast<int64_t>(request.inputs.front().nbytes());
  } else if (signature.operation == Operation::all_to_all) {
    for (const at::Tensor& piece : request.inputs)
      call.piece_bytes.push_back(static_cast<int64_t>(piece.nbytes()));
  }
  return call;
}

std::string describe(const Signature& signature, const Group& group, int nodes) {
  constexpr std::array kReductions{"sum",     "mean",   "min",     "max",      "product",
                                   "bit_and", "bit_or", "bit_xor", "int8_sum", "int8_mean"};
  const Operation operation = signature.operation;
  std::string text(name_of(operation));
  if (is_reduction(operation))
    text += fmt::format("({})", kReductions[static_cast<size_t>(signature.reduce)]);
  if (operation == Operation::all_gather_unequal || operation == Operation::all_to_all) {
    text += fmt::format(" of {}", at::toString(signature.dtype));
  } else if (operation != Operation::barrier) {
    text += fmt::format(" of {} {}", signature.elements, at::toString(signature.dtype));
  }
  const std::string peer = signature.peer == kAnySource
                               ? "any node"
                               : fmt::format("{} {}", signature.peer < group.size() ? "node" : "server",
                                             group.node_at(signature.peer));
  if (operation == Operation::broadcast || operation == Operation::scatter || operation == Operation::recv) {
    text += " from " + peer;
  } else if (operation == Operation::reduce || operation == Operation::gather ||
             operation == Operation::send) {
    text += " to " + peer;
  }
  if (signature.tag != 0) text += fmt::format(" with tag {}", signature.tag);
  if (group.size() < nodes || !std::ranges::is_sorted(group.members)) {
    text += fmt::format(" in the group [{}]", fmt::join(group.members, ", "));
  }
  if (group.context != 0) text += fmt::format(" in further group {} of the same nodes", group.context);
  return text;
}

Reply lost_reply(const Request& request, int nodes, std::vector<int> absent, std::string_view are) {
  std::string loss =
      fmt::format("{} needs {} {}, which {} {}. A strategy can catch PeerLost, and go on without.",
                  describe(request.signature, *request.group, nodes), absent.size() > 1 ? "nodes" : "node",
                  fmt::join(absent, ", "), absent.size() > 1 ? "are" : "is", are);
  return {.pieces = {}, .absent = std::move(absent), .loss = std::move(loss)};
}

bool all_agree(std::span<const Signature> signatures) {
  return std::ranges::all_of(signatures, [&](const Signature& other) { return other == signatures.front(); });
}

void require_agreement(std::span<const Signature> signatures, const Group& group, int nodes) {
  if (all_agree(signatures)) return;
  std::vector<std::string> phrases(nodes);
  for (int rank = 0; rank < group.size(); ++rank) {
    phrases[group.members[rank]] = "waiting for " + describe(signatures[rank], group, nodes);
  }
  throw mismatch(phrases);
}

void require_agreement(const Meeting& meeting, int nodes) {
  const Signature* first = nullptr;
  const auto agrees = [&](const std::shared_ptr<PostedCall>& call) {
    if (call && first == nullptr) first = &call->request.signature;
    return !call || call->request.signature == *first;
  };
  if (!std::ranges::all_of(meeting.calls, agrees))
    throw mismatch(calls_by_node(meeting, "waiting for ", nodes));
}

CommunicationError left_unfinished(const Meeting& meeting, NodeShare here, int nodes) {
  std::vector<std::string> phrases = calls_by_node(meeting, "started ", nodes);
  for (const int node : meeting.group->members) {
    if (phrases[node].empty() && here.holds(node)) phrases[node] = "never joined";
  }
  return CommunicationError{fmt::format(
      "a collective was left unfinished ({}). Every member must make the call.", group_by_phrase(phrases))};
}

bool is_reduction(Operation operation) {
  return operation == Operation::all_reduce || operation == Operation::reduce ||
         operation == Operation::reduce_scatter;
}

at::Tensor piece_for(const Signature& signature, std::span<const at::Tensor> inputs, int from, int to,
                     int size) {
  switch (signature.operation) {
    case Operation::all_gather:
    case Operation::all_gather_unequal:
      return inputs.front();
    case Operation::broadcast:
      return from == signature.peer ? inputs.front() : at::Tensor();
    case Operation::gather:
      return to == signature.peer ? inputs.front() : at::Tensor();
    case Operation::scatter:
      return from == signature.peer ? inputs.front().view({size, signature.elements})[to] : at::Tensor();
    case Operation::all_to_all:
      return inputs[to];
    default:
      return {};
  }
}

void complete(const Meeting& meeting, const ParallelFor& parallel_for) {
  const Signature& signature = meeting.calls.front()->request.signature;
  if (is_reduction(signature.operation)) {
    complete_reduction(meeting, parallel_for);
    return;
  }
  for (const auto& receiver : meeting.calls) {
    for (const auto& sender : meeting.calls) {
      at::Tensor piece = piece_for(signature, sender->request.inputs, sender->request.rank,
                                   receiver->request.rank, meeting.group->size());
      if (piece.defined()) receiver->reply.pieces.push_back(std::move(piece));
    }
  }
}

}  // namespace locogym
