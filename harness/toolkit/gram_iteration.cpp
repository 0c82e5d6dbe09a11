#include "harness/toolkit/gram_iteration.hpp"

#include <ATen/ATen.h>

#include <cmath>

#include "harness/toolkit/float_kernels.hpp"
#include "harness/toolkit/kernels/kernels.hpp"
#include "locogym/linalg.hpp"

namespace locogym {

bool suits_gram_iteration(const at::Tensor& matrix) {
  return suits_float_kernels(matrix) && std::min(matrix.size(0), matrix.size(1)) >= kLeastGramSide;
}

void add_gram_iterated(const at::Tensor& target, const at::Tensor& matrix,
                       std::span<const std::array<double, 3>> iterations, double scale) {
  const bool is_tall = matrix.size(0) >= matrix.size(1);
  const at::Tensor tall = is_tall ? matrix : matrix.t();
  const int64_t length = tall.size(0);
  const int64_t side = tall.size(1);
  const int64_t size = cpu::in_whole_lines(side);  // filled up with zeros
  const int64_t stride = cpu::stride_for(side);
  const double shrink = 1 / (euclidean_norm(matrix).item<double>() + 1e-7);

  const at::Tensor room = at::empty({4 * size + length, stride}, matrix.options());
  if (side < size) room.zero_();
  float* gram = room.data_ptr<float>();
  float* polynomial = gram + size * stride;
  float* all = polynomial + size * stride;  // the product of the polynomials so far
  float* spare = all + size * stride;
  float* x = spare + size * stride;
  const auto multiply = LOCOGYM_DISPATCH(cpu, multiply_symmetric);
  LOCOGYM_DISPATCH(cpu, copy_scaled)({tall.const_data_ptr<float>(), tall.stride(0), tall.stride(1)}, length,
                                     side, static_cast<float>(shrink), x, stride);
  multiply({size, length, stride, x, x, gram});
  for (size_t i = 0; i < iterations.size(); ++i) {
    const auto [linear, cubic, quintic] = iterations[i];
    float* const own = i == 0 ? all : polynomial;
    multiply(
        {size, size, stride, gram, gram, own, static_cast<float>(quintic), gram, static_cast<float>(cubic)});
    for (int64_t row = 0; row < size; ++row) own[row * stride + row] += static_cast<float>(linear);
    if (i > 0) {
      multiply({size, size, stride, own, all, spare});
      std::swap(all, spare);
    }
    if (i + 1 == iterations.size()) break;
    multiply({size, size, stride, own, gram, spare});
    multiply({size, size, stride, spare, own, gram});
  }

  const cpu::MatrixView factor{all, stride};
  const cpu::MatrixView given{matrix.const_data_ptr<float>(), matrix.size(1)};
  cpu::gemm({.m = matrix.size(0),
             .n = matrix.size(1),
             .k = side,
             .a = is_tall ? given : factor,
             .b = is_tall ? factor : given,
             .c = target.data_ptr<float>(),
             .c_stride = matrix.size(1),
             .scale = static_cast<float>(scale * shrink),
             .accumulate = true});
}

}  // namespace locogym
