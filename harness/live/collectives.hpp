#pragma once

#include <list>
#include <map>

#include "harness/live/deadlock.hpp"
#include "harness/live/wires.hpp"

namespace locogym {

// The collectives of a live run, each among those of its members that are up.
//
// A returning node takes its peer's place in the order of the calls among all nodes. Its peer need not be in
// its smaller groups, so there it is a member of the calls that are made from its first step on. None of
// those has been made yet (returns.hpp).
class Collectives {
 public:
  Collectives(const Roster& roster, int nodes, Agenda& agenda, Wires& wires, Scheduler& scheduler,
              Completion on_complete)
      : roster_(roster),
        nodes_(nodes),
        agenda_(agenda),
        wires_(wires),
        scheduler_(scheduler),
        on_complete_(std::move(on_complete)) {}

  void post(const std::shared_ptr<PostedCall>& call);

  // At a node's failure: its calls are void, and what it was in is broken off, to wait for it again.
  void withdraw(int node);
  // Once the others have learnt of it, they go on.
  void excuse(int node);
  // It has become a member again, in the place of `peer`.
  void admit(int node, int peer);

  // The oldest that some members have issued and others not.
  [[nodiscard]] std::optional<Meeting> unmet() const;
  // All those.
  [[nodiscard]] std::vector<Dependence> dependences() const;

 private:
  struct Open {
    Meeting meeting;  // `missing` counts the members that have neither called nor been excused
    std::vector<bool> is_excused;
    // If a returned node made the first call, its first step: the calls of earlier ones belong to rounds that
    // it missed.
    int64_t least_step = 0;
    std::optional<Wires::Id> transfer{};

    [[nodiscard]] bool awaits(int rank) const { return !meeting.calls[rank] && !is_excused[rank]; }
  };
  using Place = std::list<Open>::iterator;

  // Calls `visit` with each collective whose group has the node, and its rank there.
  void for_each_with(int node, const std::function<void(Place, int rank)>& visit);
  void start(Place open);
  void finish(Place open, double arrival);

  const Roster& roster_;
  int nodes_;
  Agenda& agenda_;
  Wires& wires_;
  Scheduler& scheduler_;
  Completion on_complete_;
  // By group key, oldest first, until they have left the links.
  std::map<uint64_t, std::list<Open>> open_;
};

}  // namespace locogym
