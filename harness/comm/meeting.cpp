#include "harness/comm/meeting.hpp"

#include <ATen/ATen.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "harness/comm/gathered.hpp"
#include "locogym/fast_path.hpp"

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

// An all_to_all on the CPU, without a tensor for each pair of members.
void exchange_joined(const Meeting& meeting, const ParallelFor& parallel_for) {
  constexpr int64_t kReceivers = 32;  // a task's, so that it uses the cache lines that it reads of a sender
  const int64_t size = meeting.group->size();
  const at::Tensor& first = meeting.calls.front()->request.inputs.front();
  const int64_t width = first.element_size();
  std::vector<const int64_t*> starts;
  std::vector<const char*> sent;
  for (const auto& call : meeting.calls) {
    starts.push_back(call->request.starts.data());
    sent.push_back(static_cast<const char*>(call->request.inputs.front().const_data_ptr()));
  }
  parallel_for((size + kReceivers - 1) / kReceivers, [&](int64_t task) {
    for (int64_t to = task * kReceivers; to < std::min(size, (task + 1) * kReceivers); ++to) {
      Reply& reply = meeting.calls[to]->reply;
      reply.starts.resize(size + 1);
      for (int64_t from = 0; from < size; ++from)
        reply.starts[from + 1] = reply.starts[from] + starts[from][to + 1] - starts[from][to];
      reply.pieces = {at::empty({reply.starts.back()}, first.options())};
      auto* received = static_cast<char*>(reply.pieces.front().data_ptr());
      for (int64_t from = 0; from < size; ++from) {
        if (const int64_t count = reply.starts[from + 1] - reply.starts[from]; count > 0)
          std::memcpy(received + reply.starts[from] * width, sent[from] + starts[from][to] * width,
                      count * width);
      }
    }
  });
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
    const int64_t width = request.inputs.front().element_size();
    call.piece_bytes.resize(call.group_size);
    for (int to = 0; to < call.group_size; ++to)
      call.piece_bytes[to] = (request.starts[to + 1] - request.starts[to]) * width;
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
  if (!group.is_all_in_order(nodes)) {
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

bool is_all_gather(Operation operation) {
  return operation == Operation::all_gather || operation == Operation::all_gather_unequal;
}

at::Tensor piece_for(const Request& request, int to) {
  const Signature& signature = request.signature;
  const std::vector<at::Tensor>& inputs = request.inputs;
  const int from = request.rank;
  const int size = request.group->size();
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
      return inputs.front().slice(0, request.starts[to], request.starts[to + 1]);
    default:
      return {};
  }
}

void complete(const Meeting& meeting, const ParallelFor& parallel_for) {
  const Signature& signature = meeting.calls.front()->request.signature;
  const Operation operation = signature.operation;
  const auto suits_memcpy = [](const auto& call) { return takes_fast_path(call->request.inputs.front()); };
  const auto pieces_for = [&](int to) {
    std::vector<at::Tensor> pieces(meeting.calls.size());
    for (const auto& sender : meeting.calls) pieces[sender->request.rank] = piece_for(sender->request, to);
    return pieces;
  };
  if (is_reduction(operation)) {
    complete_reduction(meeting, parallel_for);
  } else if (is_all_gather(operation)) {
    const auto gathered = std::make_shared<Gathered>(pieces_for(0));
    for (const auto& call : meeting.calls) call->reply.gathered = gathered;
  } else if (operation == Operation::gather) {
    meeting.calls[signature.peer]->reply.pieces = pieces_for(signature.peer);
  } else if (operation == Operation::broadcast || operation == Operation::scatter) {
    for (const auto& call : meeting.calls)
      call->reply.pieces = {piece_for(meeting.calls[signature.peer]->request, call->request.rank)};
  } else if (operation == Operation::all_to_all && std::ranges::all_of(meeting.calls, suits_memcpy)) {
    exchange_joined(meeting, parallel_for);
  } else if (operation == Operation::all_to_all) {
    for (const auto& call : meeting.calls) call->reply.pieces = pieces_for(call->request.rank);
  }
}

}  // namespace locogym
