#include "harness/comm/reduction.hpp"

#include <ATen/ATen.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <memory>
#include <unordered_map>

#include "harness/toolkit/int8_blocks.hpp"

namespace locogym {
namespace {

int left_size(int count) { return static_cast<int>(std::bit_floor(static_cast<unsigned>(count - 1))); }

int rank_count(std::span<const Subtree> parts) {
  return parts.back().first + parts.back().count - parts.front().first;
}

// How many of two or more parts lie in the left half of the subtree that they tile.
size_t left_parts(std::span<const Subtree> parts) {
  const int middle = parts.front().first + left_size(rank_count(parts));
  return std::ranges::lower_bound(parts, middle, {}, &Subtree::first) - parts.begin();
}

void collect_subtrees(int first, int count, const std::function<bool(int)>& holds,
                      std::vector<Subtree>& found) {
  int held = 0;
  for (int rank = first; rank < first + count; ++rank) held += holds(rank) ? 1 : 0;
  if (held == count) found.push_back({first, count});
  if (held == count || held == 0) return;
  collect_subtrees(first, left_size(count), holds, found);
  collect_subtrees(first + left_size(count), count - left_size(count), holds, found);
}

at::Tensor combine_plainly(std::span<const Subtree> parts, Reduce reduce) {
  if (parts.size() == 1) return parts.front().value;
  const size_t split = left_parts(parts);
  const at::Tensor left = combine_plainly(parts.first(split), reduce);
  const at::Tensor right = combine_plainly(parts.subspan(split), reduce).to(left.device());
  switch (reduce) {
    case Reduce::min:
      return at::minimum(left, right);
    case Reduce::max:
      return at::maximum(left, right);
    case Reduce::product:
      return left * right;
    case Reduce::bit_and:
      return at::bitwise_and(left, right);
    case Reduce::bit_or:
      return at::bitwise_or(left, right);
    case Reduce::bit_xor:
      return at::bitwise_xor(left, right);
    case Reduce::int8_sum:
    case Reduce::int8_mean:
      return int8_blocks::pack(int8_blocks::unpack(left).add_(int8_blocks::unpack(right)));
    default:
      return left + right;
  }
}

// The same tree a level at a time, each in one operation, for single ranks on one GPU.
at::Tensor sum_by_levels(std::span<const Subtree> parts) {
  std::vector<at::Tensor> level;
  for (const Subtree& part : parts) level.push_back(part.value);
  for (bool is_first = true; level.size() > 1; is_first = false) {
    std::vector<at::Tensor> lefts;
    std::vector<at::Tensor> rights;
    for (size_t i = 0; i + 1 < level.size(); i += 2) {
      lefts.push_back(level[i]);
      rights.push_back(level[i + 1]);
    }
    // An input that is left over stays last, so from the second level on every left is a sum of our own.
    if (is_first) {
      lefts = at::_foreach_add(lefts, rights);
    } else {
      at::_foreach_add_(lefts, rights);
    }
    if (level.size() % 2 == 1) lefts.push_back(level.back());
    level = std::move(lefts);
  }
  return level.front();
}

bool suits_levels(std::span<const Subtree> parts, Reduce reduce) {
  const at::Tensor& first = parts.front().value;
  return !first.is_cpu() && first.is_floating_point() && (reduce == Reduce::sum || reduce == Reduce::mean) &&
         std::ranges::all_of(parts, [&](const Subtree& part) {
           return part.count == 1 && part.value.device() == first.device();
         });
}

void copy_to_all(const at::Tensor& total, std::span<const at::Tensor> outputs) {
  std::unordered_map<at::Device, std::vector<at::Tensor>> by_device;
  for (const at::Tensor& output : outputs) by_device[output.device()].push_back(output);
  for (const auto& [device, targets] : by_device)
    at::_foreach_copy_(targets, std::vector(targets.size(), total.to(device)));
}

// Sums fp32 a block at a time, so that each input is read once and partial sums stay in the cache.
class BlockSum {
 public:
  static constexpr int64_t kBlock = 2048;
  static constexpr int64_t kMostLevels = 18;

  explicit BlockSum(std::span<const Subtree> parts) { compile(parts); }

  // Leaves the sum of elements [at, at + length) at the start of `scratch`, which has a block a level.
  void operator()(int64_t at, int64_t length, float* scratch) const {
    std::array<const float*, kMostLevels> stack{};
    int64_t depth = 0;
    for (const float* input : program_) {
      if (input != nullptr) {
        stack[depth++] = input + at;
        continue;
      }
      const float* right = stack[--depth];
      const float* left = stack[depth - 1];
      float* sum = scratch + (depth - 1) * kBlock;
      for (int64_t i = 0; i < length; ++i) sum[i] = left[i] + right[i];
      stack[depth - 1] = sum;
    }
  }

 private:
  void compile(std::span<const Subtree> parts) {
    if (parts.size() == 1) {
      program_.push_back(parts.front().value.const_data_ptr<float>());
      return;
    }
    const size_t split = left_parts(parts);
    compile(parts.first(split));
    compile(parts.subspan(split));
    program_.push_back(nullptr);
  }

  std::vector<const float*> program_;  // in postfix order; null adds the last two
};

}  // namespace

std::vector<Subtree> whole_subtrees(int group_size, const std::function<bool(int)>& holds) {
  std::vector<Subtree> found;
  collect_subtrees(0, group_size, holds, found);
  return found;
}

at::Tensor reduce_subtrees_plainly(std::span<const Subtree> parts, Reduce reduce) {
  at::Tensor total = suits_levels(parts, reduce) ? sum_by_levels(parts) : combine_plainly(parts, reduce);
  if (parts.size() == 1) total = total.clone();
  if (reduce == Reduce::int8_mean)
    return int8_blocks::pack(int8_blocks::unpack(total).div_(rank_count(parts)));
  if (reduce != Reduce::mean) return total;
  const bool whole_numbers = at::isIntegralType(total.scalar_type(), /*includeBool=*/true);
  return whole_numbers ? total.div_(rank_count(parts), "trunc") : total.div_(rank_count(parts));
}

void reduce_subtrees(std::span<const Subtree> parts, Reduce reduce, std::span<const at::Tensor> outputs,
                     const ParallelFor& parallel_for) {
  const int64_t elements = parts.front().value.numel();
  const auto is_host_float = [](const at::Tensor& t) { return t.is_cpu() && t.scalar_type() == at::kFloat; };
  if (elements == 0 || parts.size() < 2 || (reduce != Reduce::sum && reduce != Reduce::mean) ||
      !std::ranges::all_of(parts, is_host_float, &Subtree::value) ||
      !std::ranges::all_of(outputs, is_host_float)) {
    copy_to_all(reduce_subtrees_plainly(parts, reduce), outputs);
    return;
  }
  const BlockSum block_sum(parts);
  std::vector<float*> targets;
  for (const at::Tensor& output : outputs) targets.push_back(output.data_ptr<float>());
  const auto divisor = static_cast<float>(rank_count(parts));
  constexpr int64_t kBlock = BlockSum::kBlock;
  // A task reads about a megabyte: enough to be worth waking a helper.
  const int64_t task_size = kBlock * std::max<int64_t>(1, 128 / std::ssize(parts));
  parallel_for((elements + task_size - 1) / task_size, [&](int64_t task) {
    // Not on the stack, which the thread of every node would come to keep.
    const auto scratch = std::make_unique_for_overwrite<float[]>(kBlock * BlockSum::kMostLevels);
    for (int64_t at = task * task_size; at < std::min(elements, (task + 1) * task_size); at += kBlock) {
      const int64_t length = std::min(kBlock, elements - at);
      block_sum(at, length, scratch.get());
      if (reduce == Reduce::mean) {
        for (int64_t i = 0; i < length; ++i) scratch[i] /= divisor;
      }
      for (float* target : targets) std::memcpy(target + at, scratch.get(), length * sizeof(float));
    }
  });
}

}  // namespace locogym
