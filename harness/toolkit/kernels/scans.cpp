// Kernels that read a buffer once and return one value.

#include "harness/toolkit/kernels/kernels.hpp"

namespace locogym::cpu::LOCOGYM_ISA {

using namespace simd::LOCOGYM_ISA;

double sum_of_squares(const float* values, int64_t count) {
  // Independent sums, which the compiler keeps in vectors.
  constexpr int64_t kSums = int64_t{2} * kLanes;
  double sums[kSums] = {};
  int64_t at = 0;
  for (; at + kSums <= count; at += kSums) {
    for (int64_t i = 0; i < kSums; ++i) sums[i] += static_cast<double>(values[at + i]) * values[at + i];
  }
  double total = 0;
  for (; at < count; ++at) total += static_cast<double>(values[at]) * values[at];
  for (const double sum : sums) total += sum;
  return total;
}

bool all_finite(const float* values, int64_t count) {
  // As integers, infinity and NaN exceed the largest float, so the difference sets the sign bit.
  Ints signs{};
  sweep(count, [&](auto part) { signs |= 0x7F7FFFFF - bits_of(abs(part.get(values))); });
  for (int lane = 0; lane < kLanes; ++lane) {
    if (signs[lane] < 0) return false;
  }
  return true;
}

}  // namespace locogym::cpu::LOCOGYM_ISA
