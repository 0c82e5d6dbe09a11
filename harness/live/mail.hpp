#pragma once

#include <list>
#include <map>
#include <set>

#include "harness/live/deadlock.hpp"
#include "harness/live/wires.hpp"

namespace locogym {

// The sends and receives of a live run. A receive takes its sender's messages in the order of their sending,
// and one from any source takes the first to arrive. A server may have thousands of both in hand, so a change
// is looked at only where it falls.
class Mail {
 public:
  Mail(const Roster& roster, int nodes, Agenda& agenda, Wires& wires, Completion on_complete)
      : roster_(roster),
        nodes_(nodes),
        agenda_(agenda),
        wires_(wires),
        on_complete_(std::move(on_complete)),
        boxes_(roster.size()),
        by_sender_(roster.size()) {}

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
  void note_finish(int node);

  // The receives whose named sender has yet to send.
  [[nodiscard]] std::vector<Dependence> dependences() const;

 private:
  struct Letter {
    std::shared_ptr<PostedCall> send;
    std::optional<Wires::Id> transfer{};  // until it has left the links
    double arrival = kNever;
  };
  struct Receive {
    std::shared_ptr<PostedCall> call;
    int64_t order;
  };
  // One sender's letters on a line, and the receives that name it.
  struct Slot {
    int sender = kAnySource;  // as a node
    std::list<Letter> letters;
    std::list<Receive> receives;
    double listed_arrival = kNever;  // in the line's `firsts`
  };
  using Firsts = std::set<std::pair<double, int>>;  // the arrival of each sender's next letter, and its rank
  struct Line {
    std::map<int, Slot> slots;  // by the sender's rank in the group, or kAnySource
    Firsts firsts;
    std::set<int> awaited;  // the slots that have receives
  };
  using LineName = std::pair<uint64_t, int>;  // a group's key, and a tag
  struct Address {
    int receiver;
    LineName line;
    int peer;

    auto operator<=>(const Address&) const = default;
  };
  // By sender's rank, how many of its letters earlier receives are waiting for.
  using Claims = std::map<int, int64_t>;

  static Address address_of(const PostedCall& send_or_receive);
  Slot& slot_at(const Address& address) { return boxes_[address.receiver][address.line].slots[address.peer]; }
  Slot& open_slot(const Address& address, const Group& group);
  // After any change to a slot: brings the indices up to date, and removes what is empty.
  void tidy(const Address& address);
  [[nodiscard]] std::vector<Address> addresses_of(int receiver) const;

  void send(const std::shared_ptr<PostedCall>& call, int to);
  void remove(const std::shared_ptr<PostedCall>& receive);
  void match(const Address& changed);
  // Oldest first.
  static std::vector<Receive> receives_to_match(const Line& line, int changed_peer);
  // The rank whose letter a receive from any source would take; kAnySource if none is known to come.
  static int first_sender(const Line& line, const Claims& claims);
  [[nodiscard]] std::optional<Reply> loss_of(const PostedCall& receive) const;

  const Roster& roster_;
  int nodes_;
  Agenda& agenda_;
  Wires& wires_;
  Completion on_complete_;
  std::vector<std::map<LineName, Line>> boxes_;  // by receiver
  std::vector<std::set<Address>> by_sender_;
  std::set<Address> changed_;
  int64_t receives_ = 0;
};

}  // namespace locogym
