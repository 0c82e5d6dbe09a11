#pragma once

// Single-threaded fp32 kernels on raw memory, in the widest vectors that this CPU has. They exist
// because LibTorch's BLAS reaches a third of the peak on AMD CPUs with AVX-512.

#include <cstdint>
#include <string_view>

namespace locogym::cpu {

enum class InstructionSet : uint8_t { portable, avx2, avx512 };

// The best that the CPU supports, or the one that LOCOGYM_CPU names (portable, avx2 or avx512).
// Results differ between them in the last bits. Throws UsageError for a name that cannot be honoured.
InstructionSet instruction_set();
InstructionSet best_instruction_set();
std::string_view name_of(InstructionSet set);

// Element (row, column) is data[row * row_stride + column * column_stride].
struct MatrixView {
  const float* data = nullptr;
  int64_t row_stride = 0;
  int64_t column_stride = 1;

  [[nodiscard]] MatrixView transposed() const { return {data, column_stride, row_stride}; }
};

// c[m, n] = scale × a[m, k] · b[k, n], plus c if `accumulate`, or else plus `bias` if there is one.
struct Gemm {
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  MatrixView a{};
  MatrixView b{};
  float* c = nullptr;  // row-major; it overlaps neither a nor b
  int64_t c_stride = 0;
  float scale = 1;
  bool accumulate = false;
  const float* bias = nullptr;  // [n], added to every row
};

void gemm(const Gemm& product);

// Whether instruction_set() is avx512, on a CPU with its bf16 instructions.
bool multiplies_bf16();
// As gemm, with a and b rounded to bf16 and sums in fp32. It needs those instructions, and that a and b each
// have a stride of 1; else it throws std::invalid_argument.
void gemm_bf16(const Gemm& product);

double sum_of_squares(const float* values, int64_t count);
bool all_finite(const float* values, int64_t count);

}  // namespace locogym::cpu
