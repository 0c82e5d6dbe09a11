#pragma once

#include <map>
#include <memory>
#include <vector>

#include "harness/engine/layout.hpp"

namespace locogym {

// A model's values, as one flat tensor for each kind.
struct Weights {
  std::shared_ptr<const Layout> layout;
  at::Tensor parameters;
  at::Tensor buffers;
  at::Tensor counters;  // int64
  at::Tensor frozen;    // never written, so replicas on one device share it

  // On the CPU. Each tensor has its own random stream, so adding one changes no other.
  static Weights initial(std::shared_ptr<const Layout> layout, int64_t seed);

  [[nodiscard]] at::Tensor view(int slot) const;
  // The same memory if it is on that device already.
  [[nodiscard]] Weights to(at::Device device) const;
  [[nodiscard]] Weights clone() const;
};

// One node's weights and gradients; or those of a stack of nodes, with a leading axis (Arena::stack).
class Replica {
 public:
  explicit Replica(const Weights& weights) : Replica(weights, at::zeros_like(weights.parameters)) {}
  Replica(Weights weights, at::Tensor gradients);

  [[nodiscard]] const Layout& layout() const { return *weights_.layout; }
  [[nodiscard]] const Weights& weights() const { return weights_; }
  [[nodiscard]] const at::Tensor& gradients() const { return gradients_; }

  // For the model: a view that, for a parameter, is an autograd leaf accumulating into gradient(slot).
  [[nodiscard]] const at::Tensor& leaf(int slot) const { return leaves_[slot]; }
  [[nodiscard]] const at::Tensor& gradient(int slot) const { return gradient_views_[slot]; }

  // 1 unless it is a stack.
  [[nodiscard]] int64_t nodes() const { return is_stack() ? gradients_.size(0) : 1; }
  [[nodiscard]] bool is_stack() const { return gradients_.dim() == 2; }

  // [rows, width] of a table. `rows` may repeat; in a stack, each node has an equal share of them in turn.
  [[nodiscard]] at::Tensor table_rows(int slot, const at::Tensor& rows) const;
  void add_row_gradients(int slot, const at::Tensor& rows, const at::Tensor& values);
  // Ascending, each once. On a GPU the host must wait for their number.
  [[nodiscard]] at::Tensor touched_rows(int slot) const;
  // By slot. Off the CPU they may repeat, and a stack's are [nodes, rows].
  std::map<int, at::Tensor>& all_touched_rows() { return touched_; }
  void forget_touched_rows() { touched_.clear(); }
  void zero_touched_gradients() const;

  // Bool scalars, for a replica on the CPU. Of tables they check the touched rows.
  [[nodiscard]] at::Tensor gradients_are_finite() const { return is_finite(gradients_); }
  [[nodiscard]] at::Tensor parameters_are_finite() const { return is_finite(weights_.parameters); }

 private:
  [[nodiscard]] at::Tensor is_finite(const at::Tensor& flat) const;
  [[nodiscard]] c10::List<std::optional<at::Tensor>> index_of_rows(const at::Tensor& rows) const;

  Weights weights_;
  at::Tensor gradients_;
  int64_t dense_elements_;
  std::vector<at::Tensor> leaves_;
  std::vector<at::Tensor> gradient_views_;
  std::map<int, at::Tensor> touched_;
};

}  // namespace locogym
