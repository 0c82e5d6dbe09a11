#include "locogym/linalg.hpp"

#include <ATen/ATen.h>

#include <cmath>

#include "harness/toolkit/gram_iteration.hpp"
#include "locogym/cpu.hpp"
#include "locogym/fast_path.hpp"

namespace locogym {
namespace {

bool is_cpu_float(const at::Tensor& tensor) {
  return takes_fast_path(tensor) && tensor.scalar_type() == at::kFloat;
}

// out = scale × a·b, plus out if `accumulate`
void multiply(const at::Tensor& out, const at::Tensor& a, const at::Tensor& b, double scale,
              bool accumulate) {
  const bool fits = is_cpu_float(out) && is_cpu_float(a) && is_cpu_float(b) && a.dim() == 2 && b.dim() == 2 &&
                    a.size(1) == b.size(0) && out.is_contiguous() &&
                    out.sizes() == at::IntArrayRef{a.size(0), b.size(1)};
  if (!fits || a.requires_grad() || b.requires_grad()) {
    out.addmm_(a, b, accumulate ? 1 : 0, scale);
    return;
  }
  cpu::gemm({.m = a.size(0),
             .n = b.size(1),
             .k = a.size(1),
             .a = {a.const_data_ptr<float>(), a.stride(0), a.stride(1)},
             .b = {b.const_data_ptr<float>(), b.stride(0), b.stride(1)},
             .c = out.data_ptr<float>(),
             .c_stride = b.size(1),
             .scale = static_cast<float>(scale),
             .accumulate = accumulate});
}

// x·xᵀ. On a CPU only the blocks on and above the diagonal are computed, and the rest is their mirror image.
at::Tensor gram_of_rows(const at::Tensor& x) {
  if (!is_cpu_float(x) || x.requires_grad()) return product(x, x.t());
  // Small blocks skip more, but one of 32 would leave half of an AVX-512 tile idle. The bits are the same.
  const int64_t block = cpu::instruction_set() == cpu::InstructionSet::avx512 ? 64 : 32;
  const int64_t size = x.size(0);
  at::Tensor gram = at::empty({size, size}, x.options());
  auto* cells = gram.data_ptr<float>();
  const cpu::MatrixView rows{x.const_data_ptr<float>(), x.stride(0), x.stride(1)};
  for (int64_t first = 0; first < size; first += block) {
    const int64_t end = std::min(size, first + block);
    cpu::gemm({end,
               end - first,
               x.size(1),
               rows,
               {rows.data + first * rows.row_stride, rows.column_stride, rows.row_stride},
               cells + first,
               size});
    for (int64_t row = first; row < end; ++row) {
      for (int64_t column = 0; column < first; ++column)
        cells[row * size + column] = cells[column * size + row];
    }
  }
  return gram;
}

}  // namespace

at::Tensor as_matrix(const at::Tensor& tensor) {
  return tensor.dim() < 2 ? tensor.view({1, tensor.numel()}) : tensor.flatten(1);
}

bool is_hidden_matrix(const Parameter& parameter) {
  return parameter.role == Role::hidden && parameter.value.dim() >= 2 && parameter.value.numel() > 0;
}

at::Tensor product(const at::Tensor& a, const at::Tensor& b) {
  at::Tensor out = at::empty({a.size(0), b.size(-1)}, a.options());
  matmul_into(out, a, b);
  return out;
}

void matmul_into(const at::Tensor& out, const at::Tensor& a, const at::Tensor& b) {
  multiply(out, a, b, 1, /*accumulate=*/false);
}

void add_matmul(const at::Tensor& out, const at::Tensor& a, const at::Tensor& b, double scale) {
  multiply(out, a, b, scale, /*accumulate=*/true);
}

at::Tensor euclidean_norm(const at::Tensor& tensor) {
  if (!is_cpu_float(tensor) || !tensor.is_contiguous()) {
    return at::linalg_vector_norm(tensor, 2, std::nullopt, false, at::kDouble);
  }
  return at::scalar_tensor(std::sqrt(cpu::sum_of_squares(tensor.const_data_ptr<float>(), tensor.numel())),
                           at::kDouble);
}

at::Tensor newton_schulz(const at::Tensor& matrix) { return newton_schulz(matrix, kMuonIterations); }

at::Tensor newton_schulz(const at::Tensor& matrix, std::span<const std::array<double, 3>> iterations) {
  const bool tall = matrix.size(0) > matrix.size(1);
  at::Tensor x = matrix / (euclidean_norm(matrix) + 1e-7).to(matrix.scalar_type());
  for (const auto& [linear, cubic, quintic] : iterations) {
    const at::Tensor gram = gram_of_rows(tall ? x.t() : x);
    const at::Tensor polynomial = gram_of_rows(gram.t()).mul_(quintic).add_(gram, cubic);
    polynomial.diagonal().add_(linear);
    x = tall ? product(x, polynomial) : product(polynomial, x);
  }
  return x;
}

}  // namespace locogym
