#include "harness/live/returns.hpp"

namespace locogym {
namespace {

int64_t size_of_reply(const Reply& reply) {
  size_t bytes = 0;
  for (const at::Tensor& piece : pieces_of(reply)) bytes += piece.nbytes();
  return static_cast<int64_t>(bytes);
}

}  // namespace

void Returns::await_peer(Participant& node) {
  node.standing = Participant::Standing::awaiting_peer;
  awaiting_.insert(node.rank);
}

Participant* Returns::find_peer() const {
  int64_t latest_partial = -1;
  for (int rank = 0; rank < nodes_; ++rank) {
    if (roster_[rank].is_alive()) latest_partial = std::max(latest_partial, roster_[rank].last_partial_step);
  }
  Participant* finished = nullptr;
  for (int rank = 0; rank < nodes_; ++rank) {
    Participant& node = roster_[rank];
    if (node.is_paused_at(Pause::Kind::boundary) && node.step > latest_partial) return &node;
    // Its copy leaves a node nothing to do, so it serves only where no other may ever do.
    if (finished == nullptr && node.is_paused_at(Pause::Kind::finished) && node.step == latest_partial + 1)
      finished = &node;
  }
  return finished;
}

void Returns::admit_alone(Participant& node, int64_t step) {
  awaiting_.erase(node.rank);
  node.standing = Participant::Standing::returning;
  node.is_counted = true;
  node.first_step = node.step = step;
  node.inheritance.reset();
  node.fetched.reset();
}

void Returns::fetch(Participant& node, const Participant& server) {
  admit_alone(node, node.step);
  node.fetched = server.named;
  pay(debts_.insert(debts_.end(), {server.rank, node.rank}), static_cast<int64_t>(server.named.nbytes()),
      [this, &node] { on_copy_(node); });
}

void Returns::begin(Participant& peer) {
  const std::shared_ptr<const Handover> handover = std::exchange(peer.handover, nullptr);
  for (const int rank : std::exchange(awaiting_, {})) {
    Participant& node = roster_[rank];
    admit_alone(node, peer.step);
    collectives_.admit(rank, peer.rank);
    node.inheritance = {handover, {}};
    int64_t bytes = handover->bytes;
    for (const auto& call : handover->calls) {
      node.inheritance->calls.push_back(inherit(call, node, peer.rank));
      if (call->completed.fired) bytes += size_of_reply(call->reply);
    }
    pay(debts_.insert(debts_.end(), {peer.rank, rank}), bytes, [this, &node] { on_copy_(node); });
  }
}

std::shared_ptr<PostedCall> Returns::inherit(const std::shared_ptr<PostedCall>& call, Participant& node,
                                             int peer) {
  auto heir = std::make_shared<PostedCall>();
  heir->request = call->request;
  heir->request.drop_inputs();
  heir->number = call->number;
  heir->owner = node.rank;
  Request& request = heir->request;
  if (call->completed.fired) {
    heir->reply = call->reply;
    heir->arrival = call->arrival;
    heir->completed.fired = true;
  } else if (request.signature.operation != Operation::recv) {
    debts_.push_back({peer, node.rank, call, heir});
  } else if (const auto own = std::ranges::find(request.group->members, node.rank);
             own != request.group->members.end() &&
             own - request.group->members.begin() != request.signature.peer) {
    // A receive is for the node's own messages.
    request.rank = static_cast<int>(own - request.group->members.begin());
    mail_.post(heir);
  } else {
    heir->reply = lost_reply(request, nodes_, {peer}, "the peer that it was copied from");
    heir->completed.fired = true;
  }
  return heir;
}

void Returns::pay(std::list<Debt>::iterator debt, int64_t bytes, std::function<void()> on_arrival) {
  const Participant& node = roster_[debt->node];
  const auto if_still_up = [&node, failures = node.failures, on_arrival = std::move(on_arrival)] {
    if (node.failures == failures) on_arrival();
  };
  wires_.count_call(debt->peer, Operation::send);
  debt->transfer =
      wires_.carry_message(debt->peer, debt->node, bytes, [this, debt, if_still_up](double arrival) {
        debts_.erase(debt);
        agenda_.add(arrival, if_still_up);
      });
}

void Returns::pass_on(const std::shared_ptr<PostedCall>& completed) {
  for (auto debt = debts_.begin(); debt != debts_.end(); ++debt) {
    if (debt->awaited != completed) continue;
    debt->awaited.reset();
    debt->heir->reply = completed->reply;
    pay(debt, size_of_reply(completed->reply), [this, heir = debt->heir] {
      heir->arrival = agenda_.now();
      on_complete_(heir);
    });
  }
}

void Returns::break_off(int node) {
  awaiting_.erase(node);
  for (Debt& debt : debts_) {
    if (debt.peer != node && debt.node != node) continue;
    debt.awaited.reset();
    if (const auto transfer = std::exchange(debt.transfer, std::nullopt)) wires_.abort(*transfer);
  }
  std::erase_if(debts_, [&](const Debt& debt) { return debt.node == node; });
}

void Returns::write_off(int node) {
  std::set<int> owed = let_down_by(node);
  for (int other = 0; other < nodes_; ++other) {
    if (roster_[other].has_weights() && !owed.contains(other)) return;
  }
  for (const Debt& debt : debts_) {
    if (debt.peer == node && !debt.heir) owed.erase(debt.node);
  }
  Carrier::Calls lost;
  std::erase_if(debts_, [&](const Debt& debt) {
    const bool is_lost = debt.peer == node && owed.contains(debt.node);
    if (is_lost) lost.push_back(debt.heir);
    return is_lost;
  });
  for (const auto& heir : lost) {
    heir->reply = lost_reply(heir->request, nodes_, {node});
    heir->arrival = agenda_.now();
    on_complete_(heir);
  }
}

std::set<int> Returns::let_down_by(int node) const {
  std::set<int> nodes;
  for (const Debt& debt : debts_) {
    if (debt.peer == node) nodes.insert(debt.node);
  }
  return nodes;
}

}  // namespace locogym
