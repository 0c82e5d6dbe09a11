#pragma once

#include "harness/engine/replica.hpp"

namespace locogym {

// The replicas of one device, as the rows of one tensor for each kind. They share the frozen weights.
class Arena {
 public:
  // Every row starts as `start`.
  Arena(const Weights& start, at::Device device, int64_t rows);

  [[nodiscard]] int64_t rows() const { return gradients_.size(0); }
  [[nodiscard]] Replica replica(int64_t row) const;
  // Those rows as one replica, whose tensors, but for the frozen, have a leading axis of `count`.
  [[nodiscard]] Replica stack(int64_t first, int64_t count) const;

  // Bool [rows], each from one pass over the memory.
  [[nodiscard]] at::Tensor gradients_are_finite(int64_t first, int64_t count) const;
  [[nodiscard]] at::Tensor parameters_are_finite() const;

 private:
  Weights weights_;
  at::Tensor gradients_;
};

}  // namespace locogym
