#pragma once

#include "locogym/cpu.hpp"
#include "locogym/simd.hpp"

namespace locogym::cpu {

// clang-format off
LOCOGYM_FOR_EACH_ISA(
  void gemm(const Gemm& product);
  double sum_of_squares(const float* values, int64_t count);
  bool all_finite(const float* values, int64_t count);
)
// clang-format on

}  // namespace locogym::cpu
