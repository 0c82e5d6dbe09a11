#include "harness/toolkit/codecs/gram_schmidt.hpp"

#include <ATen/ATen.h>

#include <cmath>

#include "harness/toolkit/kernels/kernels.hpp"

namespace locogym {
namespace {

using cpu::in_whole_lines;
using cpu::stride_for;

// In blocks of rows, so that most of the work is matrix products. It keeps the finished rows as columns too,
// which each product with them would otherwise make anew.
class BlockGramSchmidt {
 public:
  explicit BlockGramSchmidt(const at::Tensor& rows)
      : count_(rows.size(0)),
        length_(rows.size(1)),
        rows_(at::empty({count_, stride_for(length_)}, at::kFloat)),
        columns_(at::zeros({count_ > kBlock ? length_ : 0, stride_for(count_)}, at::kFloat)),
        data_(rows_.data_ptr<float>()),
        stride_(stride_for(length_)),
        overlaps_(kBlock * in_whole_lines(count_)) {
    LOCOGYM_DISPATCH(cpu, copy_scaled)({rows.const_data_ptr<float>(), length_}, count_, length_, 1, data_,
                                       stride_);
  }

  at::Tensor run(double least_share, float* result) {
    at::Tensor independent = at::empty({count_}, at::kBool);
    auto* is_independent = independent.data_ptr<bool>();
    for (int64_t first = 0; first < count_; first += kBlock) {
      const int64_t end = std::min(count_, first + kBlock);
      if (first > 0) add_columns(first);
      for (int64_t i = first; i < end; ++i) normalise(i, 0);
      // The second pass removes the trace that fp32 leaves of the first, which normalising magnified.
      for (int pass = 0; pass < 2; ++pass) {
        project_out(first, end, 0, first);
        for (int64_t i = first; i < end; ++i) {
          project_out(i, i + 1, first, i);
          if (pass == 0) project_out(i, i + 1, first, i);
          is_independent[i] = normalise(i, pass == 0 ? least_share : 0.1);
        }
      }
    }
    LOCOGYM_DISPATCH(cpu, copy_scaled)({data_, stride_}, count_, length_, 1, result, length_);
    return independent;
  }

 private:
  static constexpr int64_t kBlock = 12;

  bool normalise(int64_t row, double floor) {
    float* values = data_ + row * stride_;
    const double norm = std::sqrt(cpu::sum_of_squares(values, length_));
    LOCOGYM_DISPATCH(cpu, scale_exactly)(values, length_, norm > floor ? 1 / norm : 0);
    return norm > floor;
  }

  // The block that ends at row `end`, with enough before it to be transposed in whole squares.
  void add_columns(int64_t end) {
    const int64_t first = std::max<int64_t>(0, end - 16);
    LOCOGYM_DISPATCH(cpu, copy_scaled)({data_ + first * stride_, 1, stride_}, length_, end - first, 1,
                                       columns_.data_ptr<float>() + first, columns_.size(1));
  }

  // Removes from rows [first, end) their parts along the finished rows [basis_first, basis_end).
  void project_out(int64_t first, int64_t end, int64_t basis_first, int64_t basis_end) {
    const int64_t count = end - first;
    const int64_t size = basis_end - basis_first;
    if (size == 0) return;
    float* target = data_ + first * stride_;
    const cpu::MatrixView basis{data_ + basis_first * stride_, stride_};
    const int64_t width = in_whole_lines(size);
    if (count <= 2) {
      cpu::gemm({count, size, length_, {target, stride_}, basis.transposed(), overlaps_.data(), width});
    } else {
      cpu::gemm({count,
                 width,
                 length_,
                 {target, stride_},
                 {columns_.const_data_ptr<float>(), columns_.size(1)},
                 overlaps_.data(),
                 width});
    }
    cpu::gemm(
        {count, length_, size, {overlaps_.data(), width}, basis, target, stride_, -1, /*accumulate=*/true});
  }

  int64_t count_;
  int64_t length_;
  at::Tensor rows_;
  at::Tensor columns_;
  float* data_;  // of rows_
  int64_t stride_;
  std::vector<float> overlaps_;
};

}  // namespace

at::Tensor gram_schmidt(const at::Tensor& rows, double least_share) {
  return BlockGramSchmidt(rows).run(least_share, rows.data_ptr<float>());
}

}  // namespace locogym
