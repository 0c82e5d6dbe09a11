#pragma once

#include "locogym/cpu.hpp"
#include "locogym/simd.hpp"

namespace locogym::cpu {

inline constexpr int64_t kTopKPadding = 16;

// clang-format off
LOCOGYM_FOR_EACH_ISA(
  void gemm(const Gemm& product);
  double sum_of_squares(const float* values, int64_t count);
  bool all_finite(const float* values, int64_t count);
  // Fills values[0, count) with draws in [0, 1), for a count below 2^32. Every copy gives the same.
  void uniform(float* values, int64_t count, uint64_t key);
  // Writes `first` plus the index of each of the k largest magnitudes, ascending; ties go to the
  // lowest. `scratch` has 2 × (length + kTopKPadding) floats.
  void top_k(const float* values, int64_t length, int64_t k, int64_t first, int64_t* indices, float* scratch);
  // c[rows, size] = a[rows, size] · b[size, size], skipping a's zeros where they are many.
  void multiply_sparse(const float* a, const float* b, int64_t rows, int64_t size, float* c);
)
// clang-format on

}  // namespace locogym::cpu
