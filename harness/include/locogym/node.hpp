#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "locogym/communicator.hpp"
#include "locogym/random.hpp"
#include "locogym/role.hpp"

namespace locogym {

// A trainable fp32 tensor. `value` and `grad` are views into the node's flat buffers. Change them in
// place; if you rebind one instead, the harness copies it back after the call.
struct Parameter {
  std::string name;
  std::vector<std::string> aliases;  // a tied weight appears once; these are its other names
  at::Tensor value;
  at::Tensor grad;  // zero where the backward pass produced none
  Role role = Role::vector;
  int block = -1;      // the index of its transformer or residual block; -1 outside any
  int64_t offset = 0;  // its first element's place in the flat buffers
  bool row_sparse = false;

  // Its part of `flat`, any tensor laid out like flat_parameters(), in its own shape.
  [[nodiscard]] at::Tensor in(const at::Tensor& flat) const {
    return flat.narrow(0, offset, value.numel()).view(value.sizes());
  }
};

// Model state that no gradient trains, such as BatchNorm statistics: fp32, or an int64 counter.
struct Buffer {
  std::string name;
  at::Tensor value;
};

// All that a strategy sees of one simulated node. It offers no data and no other node. Every node has
// the same parameters in the same order, and starts from the same weights.
class Node {
 public:
  virtual ~Node() = default;

  [[nodiscard]] virtual int rank() const = 0;
  [[nodiscard]] virtual int num_nodes() const = 0;
  [[nodiscard]] virtual int64_t local_step() const = 0;  // counts from 0
  // The planned steps. Under a suite's budget, a run that is short of its target goes on past them.
  [[nodiscard]] virtual int64_t max_steps() const = 0;

  // In the order of the flat buffers, which have no padding: dense parameters, then row-sparse
  // tables. Frozen weights are left out.
  virtual std::span<Parameter> parameters() = 0;
  virtual at::Tensor& flat_parameters() = 0;
  virtual at::Tensor& flat_gradients() = 0;
  // The flat buffers without the row-sparse tables.
  virtual at::Tensor& dense_parameters() = 0;
  virtual at::Tensor& dense_gradients() = 0;
  // The rows of a row-sparse table that this step's batch touched: int64, ascending, each once.
  virtual at::Tensor touched_rows(const Parameter& table) = 0;
  // Zeroes dense gradients and the touched rows, in a time that no table's size affects. It is
  // enough for a strategy that writes to no other rows of a table's gradient.
  virtual void zero_touched_gradients() = 0;
  // Copies rebound values and gradients back into the flat buffers now, not after the call.
  virtual void adopt_rebound() = 0;

  virtual std::span<Buffer> buffers() = 0;
  virtual at::Tensor& flat_buffers() = 0;  // the fp32 buffers

  virtual Communicator& comm() = 0;

  // Both restart at every step from (seed, step), so they need no saving. The shared stream gives
  // all nodes the same draws as long as they draw alike within the step.
  virtual Random& random() = 0;
  virtual Random& shared_random() = 0;

  // Adds a point at this step to one of the strategy's own curves. It is never used for scoring.
  virtual void log(std::string_view name, double value) = 0;
  // The rate recorded for this step.
  virtual void report_learning_rate(double rate) = 0;

  // State that checkpoints save. The first call under a name stores a copy of `initial`, and later
  // calls return that tensor. Change it in place: a resume refills it after init_node.
  virtual at::Tensor state(std::string_view name, const at::Tensor& initial) = 0;
  virtual int64_t& counter(std::string_view name) = 0;  // starts at 0
  virtual Work& pending(std::string_view name) = 0;     // for a call that stays in flight across steps

  // How many training samples are this node's own; 1 where there is no data, as in a replay.
  [[nodiscard]] virtual int64_t shard_size() const { return 1; }

  // As log(), for a scalar on the node's device. It is read after the step, so a GPU need not be waited for.
  virtual void log_tensor(std::string_view name, const at::Tensor& value) { log(name, value.item<double>()); }
  // Whether the run has --precision bf16 and this node a GPU, whose products are then far faster in bf16.
  [[nodiscard]] virtual bool prefers_bf16() const { return false; }

  // True at every `period`-th step: (local_step() + 1) mod period = 0.
  [[nodiscard]] bool ends_round(int64_t period) const { return (local_step() + 1) % period == 0; }

  // Until the next call, evaluations take a copy of `weights`, laid out like flat_parameters(), in place of
  // this node's own. Their mean is scored, and costs a merge where they differ. Of a strategy with servers,
  // only the main one may call it, and its weights stand for that mean.
  void score(const at::Tensor& weights);

  // The nodes that are up, as far as this one has learnt; in lock step, all.
  [[nodiscard]] std::vector<int> nodes_up();
  [[nodiscard]] bool is_up(int node);  // whether it is one of them
  // Whether `node` is up, and did not return at a later step than this node is on. Only then does it make the
  // sends and receives of this step.
  [[nodiscard]] bool is_in_step(int node);

  // The rest needs the live clock (docs/live-clock.md). Times are simulated seconds.
  [[nodiscard]] double now();
  void sleep(double seconds);
  // The ranks of the strategy's servers (locogym/live.hpp), for comm()'s sends and receives.
  [[nodiscard]] int server() const { return num_nodes(); }
  [[nodiscard]] int regional_server();
};

}  // namespace locogym
