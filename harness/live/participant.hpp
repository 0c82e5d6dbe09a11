#pragma once

#include <deque>
#include <optional>

#include "harness/checkpoint/node_snapshot.hpp"
#include "harness/live/agenda.hpp"

namespace locogym {

// Unwinds a node that the simulation has made fail.
struct NodeFails : RunStopped {};

// Why a participant's thread has stopped.
struct Pause {
  enum class Kind : uint8_t {
    calls,     // until one of them is complete, or the deadline
    pass,      // in time only: the thread goes on to compute it
    boundary,  // between two steps, in case a returning node is to copy it
    finished,  // at the last boundary, for good
    idle,      // a node that is down, or a server that has not been started
  };

  Kind kind = Kind::idle;
  Carrier::Calls calls{};
  double deadline = kNever;
};

// What its thread is to do when it wakes.
enum class Order : uint8_t { go_on, hand_over, fail, end };

// A node has been initialised, has returned or has completed a step; or a server has ended a turn.
struct Boundary {
  int64_t step = 0;  // the one that it takes next
  bool has_stepped = false;
  results::NodeReport report{};
  NotFinite finding = NotFinite::nowhere;
};

// What a returning node has received.
struct Inheritance {
  std::shared_ptr<const Handover> handover;
  Carrier::Calls calls;
};

// A node or a server, as the simulation and its own thread share it. They never run at once, but for the
// thread's pass, which touches none of this.
struct Participant {
  enum class Standing : uint8_t {
    unused,  // a server that the strategy does not have
    starting,
    working,
    finished,
    down,
    awaiting_peer,
    returning,  // a member again, but still without its state
  };

  struct Deed {
    std::shared_ptr<PostedCall> call;
    bool is_withdrawal = false;
  };

  int rank = 0;
  bool is_server = false;

  // The simulation writes these, and all threads may read them.
  Standing standing = Standing::starting;
  bool is_counted = true;  // by the others: from its start or return until they learn of its failure
  int64_t failures = 0;
  int64_t first_step = 0;  // since it last returned
  int64_t step = 0;        // of its last boundary

  // From its thread.
  std::vector<Deed> deeds;
  std::vector<Boundary> boundaries;
  Pause pause;
  // The last step, since it returned, in which it dealt with some of the nodes: in a smaller group, or by
  // messages. It is -1 if there has been none.
  int64_t last_partial_step = -1;
  std::shared_ptr<const Handover> handover;
  // What evaluations see: a node's weights at its last boundary, and the parameters that it has named to
  // score.
  Weights shown;
  at::Tensor named;

  // To its thread.
  Order order = Order::go_on;
  std::optional<Inheritance> inheritance;
  at::Tensor fetched;  // in place of that: the parameters to start from
  Signal woken;

  // The simulation's own.
  bool is_paused = false;
  double paused_at = 0;
  std::optional<Agenda::Entry> timer;

  [[nodiscard]] bool has_weights() const {
    return standing == Standing::starting || standing == Standing::working || standing == Standing::finished;
  }
  [[nodiscard]] bool is_alive() const { return has_weights() || standing == Standing::returning; }
  [[nodiscard]] bool is_paused_at(Pause::Kind kind) const { return is_paused && pause.kind == kind; }
};

// By rank: the nodes, and then the servers.
using Roster = std::deque<Participant>;

// Told of each call whose reply has come.
using Completion = std::function<void(const std::shared_ptr<PostedCall>&)>;

}  // namespace locogym
