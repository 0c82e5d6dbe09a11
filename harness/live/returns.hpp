#pragma once

#include <list>
#include <set>

#include "harness/live/collectives.hpp"
#include "harness/live/mail.hpp"

namespace locogym {

// Brings returning nodes a peer's state, over the links.
//
// The peer is a node between two steps. No node may have dealt with a smaller group, or exchanged messages,
// in its next step or a later one, for the returning node would wait in vain for its part in that. With the
// peer's state go its calls in flight. The node was in none of them, so the peer passes each result on as a
// message.
class Returns {
 public:
  using OnCopy = std::function<void(Participant&)>;

  Returns(Roster& roster, int nodes, Agenda& agenda, Wires& wires, Collectives& collectives, Mail& mail,
          Completion on_complete, OnCopy on_copy)
      : roster_(roster),
        nodes_(nodes),
        agenda_(agenda),
        wires_(wires),
        collectives_(collectives),
        mail_(mail),
        on_complete_(std::move(on_complete)),
        on_copy_(std::move(on_copy)) {}

  void await_peer(Participant& node);
  // The nodes that await one.
  [[nodiscard]] const std::set<int>& awaiting() const { return awaiting_; }
  // The lowest node that could hand over now; null if none can.
  [[nodiscard]] Participant* find_peer() const;
  // Makes all that await one members again, and starts their copies.
  void begin(Participant& peer);
  // Makes it a member again that starts from nothing, at that step.
  void admit_alone(Participant& node, int64_t step);
  // Makes it a member again at the step that it lost, and starts a copy of what the server has named.
  void fetch(Participant& node, const Participant& server);

  void pass_on(const std::shared_ptr<PostedCall>& completed);

  // At a node's failure: nothing more goes to it or comes from it.
  void break_off(int node);
  // Once the others have learnt of it. If nobody is left to send a whole copy, the nodes that have its copy
  // keep it, and lose the results that it still owed them.
  void write_off(int node);
  // The nodes to which it still owed something, and which must therefore return anew.
  [[nodiscard]] std::set<int> let_down_by(int node) const;

 private:
  // The copy itself, or a call's result.
  struct Debt {
    int peer = 0;
    int node = 0;
    std::shared_ptr<PostedCall> awaited{};  // the peer's call, until it is complete
    std::shared_ptr<PostedCall> heir{};
    std::optional<Wires::Id> transfer{};
  };

  std::shared_ptr<PostedCall> inherit(const std::shared_ptr<PostedCall>& call, Participant& node, int peer);
  void pay(std::list<Debt>::iterator debt, int64_t bytes, std::function<void()> on_arrival);

  Roster& roster_;
  int nodes_;
  Agenda& agenda_;
  Wires& wires_;
  Collectives& collectives_;
  Mail& mail_;
  Completion on_complete_;
  OnCopy on_copy_;
  std::set<int> awaiting_;
  std::list<Debt> debts_;
};

}  // namespace locogym
