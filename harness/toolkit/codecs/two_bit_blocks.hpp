#pragma once

#include "locogym/codecs/quantisers.hpp"

namespace locogym {

// TwoBit for all tensors at once, in a number of operations that does not grow with theirs. Each tensor is
// filled up to whole blocks, so that what is one value a tensor becomes one value a row.
class TwoBitBlocks {
 public:
  // No size is 0, and there is at least one.
  TwoBitBlocks(std::vector<int64_t> sizes, TwoBit::Levels levels, at::Device device);

  [[nodiscard]] at::Tensor encode(const at::Tensor& values) const;
  void add_decoded(const at::Tensor& message, const at::Tensor& values, double scale) const;

 private:
  [[nodiscard]] at::Tensor in_blocks(const std::vector<at::Tensor>& parts, int64_t block) const;
  [[nodiscard]] at::Tensor sums(const at::Tensor& blocks) const;
  [[nodiscard]] at::Tensor for_each_block(const at::Tensor& of_tensors) const;

  std::vector<int64_t> sizes_;
  std::vector<int64_t> first_blocks_;  // and then the number of all
  TwoBit::Levels levels_;
  at::Tensor block_counts_;  // of each tensor
  at::Tensor owners_;        // the tensor of each block
};

}  // namespace locogym
