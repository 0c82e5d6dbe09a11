#pragma once

// The one order in which reductions are made. A range of n ranks splits after the largest power of
// two below n, and its value is left ⊕ right. Whoever holds a whole subtree can reduce it ahead, and
// the bits do not change.

#include <ATen/core/Tensor.h>

#include <functional>
#include <span>
#include <vector>

#include "locogym/communicator.hpp"

namespace locogym {

// Ranks first to first + count - 1, and their reduction so far as a flat tensor.
struct Subtree {
  int first = 0;
  int count = 1;
  at::Tensor value{};
};

using ParallelFor = std::function<void(int64_t count, const std::function<void(int64_t)>& task)>;

// The largest subtrees of a group whose ranks all pass `holds`, in order and without values.
std::vector<Subtree> whole_subtrees(int group_size, const std::function<bool(int rank)>& holds);

// What a subtree that is not the root is reduced by.
constexpr Reduce below_root(Reduce reduce) {
  if (reduce == Reduce::int8_mean) return Reduce::int8_sum;
  return reduce == Reduce::mean ? Reduce::sum : reduce;
}

// Reduces `parts`, which tile one subtree in order, into each of `outputs`. An output may be a part's
// value. A mean divides by the number of ranks, so see below_root().
void reduce_subtrees(std::span<const Subtree> parts, Reduce reduce, std::span<const at::Tensor> outputs,
                     const ParallelFor& parallel_for);

// The same in plain ATen, for every dtype and device. The result is new, on the first part's device.
at::Tensor reduce_subtrees_plainly(std::span<const Subtree> parts, Reduce reduce);

}  // namespace locogym
