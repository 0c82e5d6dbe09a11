#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <memory>
#include <vector>

namespace locogym {

class Channel;
struct Group;
struct Request;
struct WorkState;

// `mean` of integers rounds toward zero. The bit operations take integers and bool.
enum class Reduce : uint8_t { sum, mean, min, max, product, bit_and, bit_or, bit_xor };

// As a receive's source: once no node can go on, the lowest-ranked sender with a message waiting.
inline constexpr int kAnySource = -1;

// A non-blocking call in flight. Its input was copied when it started, and its result appears only
// in wait(). One that outlives a step belongs in Node::pending(), so that checkpoints hold it.
class Work {
 public:
  Work() = default;
  explicit Work(std::shared_ptr<WorkState> state) : state_(std::move(state)) {}

  // Started and not yet waited for.
  [[nodiscard]] bool pending() const;
  // False until wait() has returned, however long ago the data came: the clock charges at wait().
  [[nodiscard]] bool done() const { return state_ && !pending(); }

  // The result, which the caller owns. It is handed over once. Undefined where the call gives this
  // node nothing.
  at::Tensor wait();
  // The same for all_gather_unequal and all_to_all: one flat piece from each member.
  std::vector<at::Tensor> wait_pieces();
  // After a receive was waited for: the sender's rank.
  [[nodiscard]] int source() const;

  [[nodiscard]] const std::shared_ptr<WorkState>& state() const { return state_; }

 private:
  std::shared_ptr<WorkState> state_;
};

// A node's line to the members of one group. Every call is metered (docs/accounting.md).
//
// All members make the same collective calls in the same order, with the same dtype, element count,
// root and reduction, or the run fails at once. Ranks count within the group. Any dtype, and empty
// and non-contiguous tensors, work. Use it from the node's own thread only.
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

  // In place. Reductions follow one pairwise tree over ranks, so all members get the same bits.
  void all_reduce(const at::Tensor& tensor, Reduce reduce = Reduce::sum) const;
  void broadcast(const at::Tensor& tensor, int root) const;
  void reduce(const at::Tensor& tensor, int root, Reduce reduce = Reduce::sum) const;  // changes root's only

  // [size, ...]: every member's tensor. gather() gives it to the root, and nothing to the others.
  [[nodiscard]] at::Tensor all_gather(const at::Tensor& tensor) const;
  [[nodiscard]] at::Tensor gather(const at::Tensor& tensor, int root) const;
  // Element counts may differ, for 4 more bytes a piece. The pieces come back flat.
  [[nodiscard]] std::vector<at::Tensor> all_gather_unequal(const at::Tensor& tensor) const;
  // Fills `output` with row rank() of the root's `pieces`, [size, ...]. Others' `pieces` are not read.
  void scatter(const at::Tensor& output, const at::Tensor& pieces, int root) const;
  // Reduces, cuts the first axis into size() equal parts and returns part rank().
  [[nodiscard]] at::Tensor reduce_scatter(const at::Tensor& tensor, Reduce reduce = Reduce::sum) const;
  // Piece i, of any length, goes to rank i. Returns the flat piece that each member sent here.
  [[nodiscard]] std::vector<at::Tensor> all_to_all(const std::vector<at::Tensor>& pieces) const;
  void barrier() const;

  // Buffered: it copies and returns. Messages with one sender and tag arrive in order.
  void send(const at::Tensor& tensor, int destination, int tag = 0) const;
  // Fills `tensor`, whose dtype and element count must be the message's. Returns the sender's rank.
  int recv(const at::Tensor& tensor, int source, int tag = 0) const;  // NOLINT(modernize-use-nodiscard)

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

 private:
  [[nodiscard]] Work start(Request request, std::vector<int64_t> result_shape) const;

  std::shared_ptr<Channel> channel_;
  std::shared_ptr<const Group> group_;
  int rank_;
};

}  // namespace locogym
