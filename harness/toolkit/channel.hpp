#pragma once

// What lies under a Communicator. Not installed: only the harness implements a Channel.

#include <ATen/core/Tensor.h>

#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "harness/network/operation.hpp"
#include "locogym/communicator.hpp"

namespace locogym {

struct Group {
  std::vector<int> members;  // node numbers, by rank
  int64_t context = 0;       // groups of the same members keep their own order of calls, a context each
  uint64_t key = 0;          // calls match within one key
  int servers = 0;           // of the world: so many further ranks may send and receive
  bool is_ascending = true;

  // The harness's own traffic has `harness` set, so that it never meets a strategy's.
  static std::shared_ptr<const Group> of(std::vector<int> members, bool harness = false, int64_t context = 0);
  static std::shared_ptr<const Group> world(int nodes, bool harness = false, int servers = 0);
  static bool is_harness_key(uint64_t key) { return key % 2 == 1; }
  [[nodiscard]] int size() const { return static_cast<int>(members.size()); }
  [[nodiscard]] bool is_all_in_order(int nodes) const { return size() >= nodes && is_ascending; }
  [[nodiscard]] int node_at(int rank) const { return rank < size() ? members[rank] : rank; }
};

// What all members of a collective must agree on.
struct Signature {
  Operation operation = Operation::barrier;
  at::ScalarType dtype = at::kByte;
  // Of the tensor handed over; of one piece for a scatter; 0 where members may differ.
  int64_t elements = 0;
  Reduce reduce = Reduce::sum;
  int peer = 0;  // the root, destination or source, as a rank in the group
  int tag = 0;

  bool operator==(const Signature&) const = default;
};

// The tensors themselves; or with `starts`, the pieces of the one, as in JoinedPieces.
inline std::vector<at::Tensor> cut_into_pieces(const std::vector<at::Tensor>& tensors,
                                               const std::vector<int64_t>& starts) {
  return starts.empty() ? tensors : JoinedPieces{tensors.front(), starts}.pieces();
}

struct Request {
  Signature signature{};
  std::shared_ptr<const Group> group{};
  int rank = 0;  // the caller's
  // Flat and contiguous: none where the caller sends nothing, else one.
  // Nobody changes them while the call is in flight.
  std::vector<at::Tensor> inputs{};
  // A blocking all-reduce, whose result may overwrite its input. The reply is then empty.
  bool in_place = false;
  at::Device device = at::kCPU;   // where the caller wants the result
  std::vector<int64_t> starts{};  // of an all_to_all, whose input is JoinedPieces

  [[nodiscard]] std::vector<at::Tensor> pieces() const { return cut_into_pieces(inputs, starts); }
  void drop_inputs() {
    inputs.clear();
    starts = std::vector<int64_t>();
  }
};

struct Gathered;

struct Reply {
  // Flat, on any device, and shared between members: copy before changing.
  std::vector<at::Tensor> pieces;
  int source = 0;                 // of a receive
  std::vector<int> absent{};      // the nodes that it went without
  std::string loss{};             // if it could not, PeerLost's message
  std::vector<int64_t> starts{};  // if there are any, `pieces` is one tensor of JoinedPieces
  // Within the harness, in place of an all-gather's `pieces`.
  std::shared_ptr<Gathered> gathered{};
  at::Tensor folded{};  // in their place too; see Channel::wait_to_fold
};

// A Channel's record of one call. Dropping it abandons the result; the call still takes place.
struct Ticket {
  virtual ~Ticket() = default;
};

// What a strategy asks of the clock.
struct Question {
  enum class About : uint8_t {
    now,
    nodes_up,
    in_step,  // `node`, if it is
    regional_server,
    done,        // the place of a done one among `tickets`, if there is one
    first_done,  // the same, having waited for it until `deadline`
    score,       // `weights`; it has no answer
    up,          // `node`, if it is
  };
  static constexpr std::array<std::string_view, 8> kNames{
      "now", "nodes_up", "is_in_step", "regional_server", "done", "wait_until", "score", "is_up"};

  About about = About::now;
  std::vector<Ticket*> tickets{};
  double deadline = 0;
  bool withdraws = false;  // the receives among `tickets`, at the deadline
  int node = 0;
  at::Tensor weights{};
};

struct Answer {
  std::vector<int> numbers{};
  double now = 0;
};

class Channel {
 public:
  virtual ~Channel() = default;
  // Never blocks.
  virtual std::shared_ptr<Ticket> issue(Request request) = 0;
  virtual Reply wait(Ticket& ticket) = 0;
  virtual Answer ask(const Question& question) = 0;

  // As wait(), for an all-gather. Unless the reply is `folded` or a loss, the caller must fold its pieces and
  // then call end_fold, with no result if that failed. Other members may be waiting for it.
  virtual Reply wait_to_fold(Ticket& ticket) { return wait(ticket); }
  virtual void end_fold(const at::Tensor& /*result*/) {}
  // Adds CPU time that another node has spent in this one's place.
  virtual void charge_shared_work(int64_t /*nanoseconds*/) {}

  std::vector<int> last_absent;  // from the collective that was last waited for
};

struct WorkState {
  std::shared_ptr<Channel> channel;
  std::shared_ptr<Ticket> ticket;  // null once waited for
  Operation operation = Operation::barrier;
  std::vector<int64_t> result_shape;
  at::Device device = at::kCPU;
  int source = 0;
  std::vector<int> absent{};
};

}  // namespace locogym
