#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

namespace locogym {

class Channel;
struct Group;
struct Request;
struct WorkState;

// `mean` of integers rounds toward zero. The bit operations take integers and bool. The last two
// take the messages of wire=int8 (locogym/wire.hpp), and pack each partial sum anew; they do not scatter.
enum class Reduce : uint8_t { sum, mean, min, max, product, bit_and, bit_or, bit_xor, int8_sum, int8_mean };

// As a receive's source. On the live clock it takes the first message to arrive. In lock step it waits until
// no node can go on, and takes that of the lowest-ranked sender.
inline constexpr int kAnySource = -1;

// As a deadline.
inline constexpr double kNever = std::numeric_limits<double>::infinity();

// On the live clock, thrown by the wait for a call that needs a node which is down: its root, its sender, or
// any member of a scatter, reduce_scatter or all_to_all. A collective throws it on all its members alike.
class PeerLost : public std::runtime_error {
 public:
  PeerLost(const std::string& message, std::vector<int> absent)
      : std::runtime_error(message), absent_(std::make_shared<std::vector<int>>(std::move(absent))) {}

  // The node numbers of the members that it went without.
  [[nodiscard]] const std::vector<int>& absent() const { return *absent_; }

 private:
  std::shared_ptr<const std::vector<int>> absent_;
};

// Makes `result` from what an all-gather brought; see Communicator::all_gather_fold. It must write all of
// `result`, which it may resize, and change nothing else. It must give the same on every member, so it reads
// no state that is a node's own, draws no random numbers and does not communicate.
using Fold = std::function<void(const at::Tensor& messages, const at::Tensor& result)>;
using PiecesFold = std::function<void(const std::vector<at::Tensor>& pieces, const at::Tensor& result)>;

// Flat pieces end to end: piece i is values[starts[i], starts[i + 1]).
struct JoinedPieces {
  at::Tensor values;
  std::vector<int64_t> starts;

  static JoinedPieces of(const std::vector<at::Tensor>& pieces);
  [[nodiscard]] int64_t count() const { return std::ssize(starts) - 1; }
  [[nodiscard]] at::Tensor piece(int64_t i) const { return values.slice(0, starts[i], starts[i + 1]); }
  [[nodiscard]] std::vector<at::Tensor> pieces() const;
};

// A non-blocking call in flight. Its input was copied when it started, and its result appears only
// in wait(). One that outlives a step belongs in Node::pending(), so that checkpoints hold it.
class Work {
 public:
  Work() = default;
  explicit Work(std::shared_ptr<WorkState> state) : state_(std::move(state)) {}

  // Started and not yet waited for.
  [[nodiscard]] bool pending() const;
  // On the live clock, whether wait() would take no time. In lock step it is false until wait() has returned,
  // since a run is priced afterwards.
  [[nodiscard]] bool done() const;
  // On the live clock: waits until done(), or until that simulated time, and says which came first.
  [[nodiscard]] bool wait_until(double deadline) const;

  // The result, which the caller owns. It is handed over once. Undefined where the call gives this
  // node nothing.
  at::Tensor wait();
  // The same for all_gather_unequal and all_to_all: one flat piece from each member.
  std::vector<at::Tensor> wait_pieces();
  // For start_all_gather and start_all_gather_unequal, as Communicator::all_gather_fold. Every member that
  // folds the call gives the same fold.
  void wait_folded(const at::Tensor& result, const Fold& fold);
  void wait_pieces_folded(const at::Tensor& result, const PiecesFold& fold);
  // After a receive was waited for: the sender's rank.
  [[nodiscard]] int source() const;

  [[nodiscard]] const std::shared_ptr<WorkState>& state() const { return state_; }

 private:
  std::shared_ptr<WorkState> state_;
};

// On the live clock: the place of the first of these pending calls to be done(), or none at the deadline.
std::optional<size_t> wait_any(std::span<const Work> works, double deadline = kNever);

// A node's line to the members of one group. Every call is metered (docs/accounting.md).
//
// All members make the same collective calls in the same order, with the same dtype, element count,
// root and reduction, or the run fails at once. Ranks count within the group. Any dtype, and empty
// and non-contiguous tensors, work. Use it from the node's own thread only.
//
// On the live clock, collectives complete among the members that are up: a mean is theirs, and a gather has
// their rows. A message to a node that is down is lost.
class Communicator {
 public:
  Communicator(std::shared_ptr<Channel> channel, std::shared_ptr<const Group> group, int rank);

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const;
  // The members' node numbers, by rank.
  [[nodiscard]] const std::vector<int>& members() const;
  // The group of these ranks, in this order; the caller must be one. It costs nothing, and
  // outsiders need not call.
  [[nodiscard]] Communicator subgroup(const std::vector<int>& ranks) const;
  // The subgroup of all but these nodes.
  [[nodiscard]] Communicator without(const std::vector<int>& nodes) const;
  // The ranks that took part in the collective that this node last waited for, which must be this group's.
  [[nodiscard]] std::vector<int> took_part() const;

  // In place. Reductions follow one pairwise tree over ranks, so all members get the same bits.
  void all_reduce(const at::Tensor& tensor, Reduce reduce = Reduce::sum) const;
  void broadcast(const at::Tensor& tensor, int root) const;
  void reduce(const at::Tensor& tensor, int root, Reduce reduce = Reduce::sum) const;  // changes root's only

  // [size, ...]: every member's tensor. gather() gives it to the root, and nothing to the others.
  [[nodiscard]] at::Tensor all_gather(const at::Tensor& tensor) const;
  [[nodiscard]] at::Tensor gather(const at::Tensor& tensor, int root) const;
  // As fold(all_gather(tensor), result), in bytes, time and bits. But one member of each process and device
  // runs the fold, and the others copy its result and are charged its time, so N nodes cost N and not N².
  void all_gather_fold(const at::Tensor& tensor, const at::Tensor& result, const Fold& fold) const;
  // Element counts may differ, for 4 more bytes a piece. The pieces come back flat.
  [[nodiscard]] std::vector<at::Tensor> all_gather_unequal(const at::Tensor& tensor) const;
  // Fills `output` with row rank() of the root's `pieces`, [size, ...]. Others' `pieces` are not read.
  void scatter(const at::Tensor& output, const at::Tensor& pieces, int root) const;
  // Reduces, cuts the first axis into size() equal parts and returns part rank().
  [[nodiscard]] at::Tensor reduce_scatter(const at::Tensor& tensor, Reduce reduce = Reduce::sum) const;
  // Piece i, of any length, goes to rank i. Returns the flat piece that each member sent here.
  [[nodiscard]] std::vector<at::Tensor> all_to_all(const std::vector<at::Tensor>& pieces) const;
  // The same without a tensor for each piece, which in a large group would cost more than the pieces.
  [[nodiscard]] JoinedPieces all_to_all_joined(JoinedPieces pieces) const;
  void barrier() const;

  // Buffered: it copies and returns. Messages with one sender and tag arrive in order.
  void send(const at::Tensor& tensor, int destination, int tag = 0) const;
  // Fills `tensor`, whose dtype and element count must be the message's. Returns the sender's rank.
  int recv(const at::Tensor& tensor, int source, int tag = 0) const;  // NOLINT(modernize-use-nodiscard)
  // On the live clock: the same, but it gives up at that simulated time, and then takes no later message.
  [[nodiscard]] std::optional<int> recv_until(const at::Tensor& tensor, int source, double deadline,
                                              int tag = 0) const;

  // Non-blocking forms. None changes its arguments; `like` gives the result's shape, dtype and device.
  [[nodiscard]] Work start_all_reduce(const at::Tensor& tensor, Reduce reduce = Reduce::sum) const;
  [[nodiscard]] Work start_broadcast(const at::Tensor& tensor, int root) const;
  [[nodiscard]] Work start_reduce(const at::Tensor& tensor, int root, Reduce reduce = Reduce::sum) const;
  [[nodiscard]] Work start_all_gather(const at::Tensor& tensor) const;
  [[nodiscard]] Work start_gather(const at::Tensor& tensor, int root) const;
  [[nodiscard]] Work start_all_gather_unequal(const at::Tensor& tensor) const;
  [[nodiscard]] Work start_scatter(const at::Tensor& like, const at::Tensor& pieces, int root) const;
  [[nodiscard]] Work start_reduce_scatter(const at::Tensor& tensor, Reduce reduce = Reduce::sum) const;
  [[nodiscard]] Work start_all_to_all(const std::vector<at::Tensor>& pieces) const;
  [[nodiscard]] Work start_barrier() const;
  [[nodiscard]] Work start_recv(const at::Tensor& like, int source, int tag = 0) const;

  [[nodiscard]] Channel& channel() const { return *channel_; }  // the harness's own

 private:
  [[nodiscard]] Work start(Request request, std::vector<int64_t> result_shape) const;
  [[nodiscard]] Work start_joined(JoinedPieces own) const;

  std::shared_ptr<Channel> channel_;
  std::shared_ptr<const Group> group_;
  int rank_;
};

}  // namespace locogym
