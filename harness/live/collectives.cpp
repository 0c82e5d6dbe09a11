#include "harness/live/collectives.hpp"

#include <algorithm>

namespace locogym {
namespace {

int rank_in(const Group& group, int node) {
  return static_cast<int>(std::ranges::find(group.members, node) - group.members.begin());
}

bool has_root(Operation operation) {
  return operation == Operation::broadcast || operation == Operation::reduce ||
         operation == Operation::gather;
}

bool needs_all(Operation operation) {
  return operation == Operation::scatter || operation == Operation::reduce_scatter ||
         operation == Operation::all_to_all;
}

Carrier::Calls present_in(const Meeting& meeting) {
  Carrier::Calls calls = meeting.calls;
  std::erase(calls, nullptr);
  return calls;
}

std::vector<int> absent_from(const Meeting& meeting) {
  std::vector<int> nodes;
  for (int rank = 0; rank < meeting.group->size(); ++rank) {
    if (!meeting.calls[rank]) nodes.push_back(meeting.group->members[rank]);
  }
  return nodes;
}

// The same calls, as a group of only those who made them would have. A root must be among them.
Meeting among_present(const Meeting& meeting) {
  const Carrier::Calls present = present_in(meeting);
  if (present.size() == meeting.calls.size()) return meeting;
  std::vector<int> nodes;
  for (const auto& call : present) nodes.push_back(call->node());
  Meeting smaller{Group::of(std::move(nodes)), {}};
  for (const auto& call : present) {
    Request request = call->request;
    Signature& signature = request.signature;
    if (has_root(signature.operation))
      signature.peer = rank_in(*smaller.group, meeting.group->members[signature.peer]);
    request.group = smaller.group;
    request.rank = static_cast<int>(smaller.calls.size());
    smaller.calls.push_back(std::make_shared<PostedCall>());
    smaller.calls.back()->request = std::move(request);
  }
  return smaller;
}

// The nodes without which it cannot be carried out.
std::vector<int> lacking_in(const Meeting& meeting, const Signature& signature) {
  const bool lacks_root = has_root(signature.operation) && !meeting.calls[signature.peer];
  if (lacks_root) return {meeting.group->members[signature.peer]};
  return needs_all(signature.operation) ? absent_from(meeting) : std::vector<int>();
}

}  // namespace

void Collectives::post(const std::shared_ptr<PostedCall>& call) {
  const std::shared_ptr<const Group>& group = call->request.group;
  const int rank = call->request.rank;
  const auto first_step_of = [&](int node) { return group->size() < nodes_ ? roster_[node].first_step : 0; };
  std::list<Open>& queue = open_[group->key];
  auto open = std::ranges::find_if(
      queue, [&](const Open& each) { return each.awaits(rank) && call->step >= each.least_step; });
  if (open == queue.end()) {
    open = queue.insert(open, {{group, Carrier::Calls(group->size())}, {}, first_step_of(call->owner)});
    for (const int node : group->members) {
      open->is_excused.push_back(!roster_[node].is_counted || call->step < first_step_of(node));
      open->meeting.missing += open->is_excused.back() ? 0 : 1;
    }
  }
  open->meeting.calls[rank] = call;
  if (--open->meeting.missing == 0) start(open);
}

void Collectives::start(Place open) {
  const Meeting& meeting = open->meeting;
  const Carrier::Calls present = present_in(meeting);
  if (present.empty()) return finish(open, agenda_.now());
  require_agreement(meeting, nodes_);
  if (present.size() == 1 || !lacking_in(meeting, present.front()->request.signature).empty())
    return finish(open, agenda_.now());

  const Meeting held = among_present(meeting);
  std::vector<Call> parts;
  std::vector<Wires::Charge> charges;
  for (const auto& call : held.calls) {
    const Call& part = parts.emplace_back(call_of(call->request));
    charges.push_back({call->node(), part.operation, bytes_sent(part)});
  }
  open->transfer = wires_.carry(GroupLinks(wires_.network(), held.group->members).transfer(parts),
                                std::move(charges), std::bind_front(&Collectives::finish, this, open));
}

void Collectives::finish(Place open, double arrival) {
  const Meeting meeting = std::move(open->meeting);
  const auto queue = open_.find(meeting.group->key);
  queue->second.erase(open);
  if (queue->second.empty()) open_.erase(queue);
  const Carrier::Calls present = present_in(meeting);
  if (present.empty()) return;

  if (const auto lacking = lacking_in(meeting, present.front()->request.signature); !lacking.empty()) {
    for (const auto& call : present) call->reply = lost_reply(call->request, nodes_, lacking);
  } else {
    const Meeting held = among_present(meeting);
    complete(held, std::bind_front(&Scheduler::parallel_for, &scheduler_));
    for (size_t i = 0; i < present.size(); ++i) {
      if (present[i] != held.calls[i]) present[i]->reply = std::move(held.calls[i]->reply);
    }
  }
  const std::vector<int> absent = absent_from(meeting);
  for (const auto& call : present) call->reply.absent = absent;
  agenda_.add(arrival, [this, present, arrival] {
    for (const auto& call : present) {
      call->arrival = arrival;
      on_complete_(call);
    }
  });
}

void Collectives::for_each_with(int node, const std::function<void(Place, int rank)>& visit) {
  // Listed first, since a visit may finish one.
  std::vector<std::pair<Place, int>> places;
  for (auto& [key, queue] : open_) {
    const Group& group = *queue.front().meeting.group;
    const int rank = rank_in(group, node);
    for (auto open = queue.begin(); rank < group.size() && open != queue.end(); ++open)
      places.emplace_back(open, rank);
  }
  for (const auto& [open, rank] : places) visit(open, rank);
}

void Collectives::withdraw(int node) {
  for_each_with(node, [&](Place open, int rank) {
    if (!std::exchange(open->meeting.calls[rank], nullptr)) return;
    ++open->meeting.missing;
    if (const auto transfer = std::exchange(open->transfer, std::nullopt)) wires_.abort(*transfer);
    // Its step may lie ahead of all who are left, and of those who will return to it.
    if (open->meeting.group->size() < nodes_ && present_in(open->meeting).empty())
      finish(open, agenda_.now());
  });
}

void Collectives::excuse(int node) {
  for_each_with(node, [&](Place open, int rank) {
    if (!open->awaits(rank)) return;
    open->is_excused[rank] = true;
    if (--open->meeting.missing == 0) start(open);
  });
}

void Collectives::admit(int node, int peer) {
  for_each_with(node, [&](Place open, int rank) {
    const Group& group = *open->meeting.group;
    if (group.size() < nodes_ || !open->awaits(rank_in(group, peer))) return;
    open->is_excused[rank] = false;
    ++open->meeting.missing;
  });
}

std::optional<Meeting> Collectives::unmet() const {
  for (const auto& [key, queue] : open_) {
    for (const Open& open : queue) {
      if (open.meeting.missing > 0) return open.meeting;
    }
  }
  return std::nullopt;
}

std::vector<Dependence> Collectives::dependences() const {
  std::vector<Dependence> all;
  for (const auto& [key, queue] : open_) {
    for (const Open& open : queue) {
      if (open.meeting.missing == 0) continue;
      Dependence& dependence = all.emplace_back(Dependence{present_in(open.meeting), {}});
      for (int rank = 0; rank < open.meeting.group->size(); ++rank) {
        if (open.awaits(rank)) dependence.awaited.push_back(open.meeting.group->members[rank]);
      }
    }
  }
  return all;
}

}  // namespace locogym
