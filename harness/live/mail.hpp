#pragma once

#include <list>
#include <set>

#include "harness/live/deadlock.hpp"
#include "harness/live/wires.hpp"

namespace locogym {

// The sends and receives of a live run. A receive takes its sender's messages in the order of their sending,
// and one from any source takes the first to arrive.
class Mail {
 public:
  Mail(const Roster& roster, int nodes, Agenda& agenda, Wires& wires, Completion on_complete)
      : roster_(roster),
        nodes_(nodes),
        agenda_(agenda),
        wires_(wires),
        on_complete_(std::move(on_complete)),
        boxes_(roster.size()) {}

  // Throws CommunicationError for a server that the strategy does not have.
  void post(const std::shared_ptr<PostedCall>& send_or_receive);
  void withdraw(const std::shared_ptr<PostedCall>& receive);
  // Completes the receives that can be met, or never will be. All that is due must have arrived. False if
  // there was nothing to look at.
  bool match();

  // At a node's failure: its receives are void, and what it was sending is broken off.
  void silence(int node);
  // Once the others have learnt of it: what they sent it is lost.
  void forget(int node);
  // A node has taken its last step, so a server must not wait for more from it.
  void note_finish();

  // The receives whose named sender has yet to send.
  [[nodiscard]] std::vector<Dependence> dependences() const;

 private:
  struct Letter {
    std::shared_ptr<PostedCall> send;
    std::optional<Wires::Id> transfer{};  // until it has left the links
    double arrival = kNever;
  };
  using Letters = std::list<Letter>;

  struct Box {
    Letters letters;
    std::list<std::shared_ptr<PostedCall>> receives;
  };

  void send(const std::shared_ptr<PostedCall>& call, int to);
  void match(Box& box);
  // The letter that a receive would take, or the end. It may not have arrived.
  static Letters::iterator choice_of(const Request& wanted, Letters& letters,
                                     const std::set<const Letter*>& claimed);
  [[nodiscard]] std::optional<Reply> loss_of(const PostedCall& receive) const;

  const Roster& roster_;
  int nodes_;
  Agenda& agenda_;
  Wires& wires_;
  Completion on_complete_;
  std::vector<Box> boxes_;  // by receiver
  std::set<int> changed_;   // boxes
};

}  // namespace locogym
