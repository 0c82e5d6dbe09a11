#pragma once

// Vector arithmetic for a source file that is compiled once for each instruction set, with
// LOCOGYM_ISA naming the namespace of that copy (cmake/targets.cmake). Such a file should use no
// out-of-line templates of the standard library: the linker would keep one copy for all three.

#include <cstdint>
#include <cstring>
#include <utility>

#if defined(__AVX2__)
#include <immintrin.h>
#endif

#ifndef LOCOGYM_ISA
#define LOCOGYM_ISA portable
#endif

namespace locogym::simd::LOCOGYM_ISA {

#if defined(__AVX512F__)
inline constexpr int kLanes = 16;
#elif defined(__AVX2__)
inline constexpr int kLanes = 8;
#else
inline constexpr int kLanes = 4;
#endif

using Floats = float __attribute__((vector_size(kLanes * 4)));
using Ints = int32_t __attribute__((vector_size(kLanes * 4)));

inline Floats splat(float value) { return value - Floats{}; }
inline Ints bits_of(Floats v) { return __builtin_bit_cast(Ints, v); }
inline Floats from_bits(Ints v) { return __builtin_bit_cast(Floats, v); }
inline Floats abs(Floats v) { return from_bits(bits_of(v) & INT32_MAX); }
inline Floats max(Floats a, Floats b) { return a > b ? a : b; }
inline Floats min(Floats a, Floats b) { return a < b ? a : b; }
inline int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }

inline Floats load(const float* from) {
  Floats v;
  std::memcpy(&v, from, sizeof v);
  return v;
}
inline void store(float* to, Floats v) { std::memcpy(to, &v, sizeof v); }

// Lane i of the result is lane Pick(i) of a and b laid end to end.
template <auto Pick>
inline Floats shuffle(Floats a, Floats b) {
  return [&]<int... Lane>(std::integer_sequence<int, Lane...>) {
    return __builtin_shufflevector(a, b, Pick(Lane)...);
  }(std::make_integer_sequence<int, kLanes>());
}

inline Ints lane_numbers() {
  return []<int... Lane>(std::integer_sequence<int, Lane...>) {
    return Ints{Lane...};
  }(std::make_integer_sequence<int, kLanes>());
}

// Bit i says whether lane i of a comparison is true.
inline uint32_t lane_mask(Ints truths) {
#if defined(__AVX512F__)
  return _mm512_movepi32_mask(__builtin_bit_cast(__m512i, truths));
#elif defined(__AVX2__)
  return _mm256_movemask_ps(from_bits(truths));
#else
  return (truths[0] & 1) | (truths[1] & 2) | (truths[2] & 4) | (truths[3] & 8);
#endif
}

template <int Distance = kLanes / 2, class Combine>
inline float fold(Floats v, Combine combine) {
  if constexpr (Distance == 0) {
    return v[0];
  } else {
    return fold<Distance / 2>(combine(v, shuffle<[](int lane) { return lane ^ Distance; }>(v, v)), combine);
  }
}
inline float sum_lanes(Floats v) {
  return fold(v, [](Floats a, Floats b) { return a + b; });
}
inline float max_lane(Floats v) {
  return fold(v, [](Floats a, Floats b) { return max(a, b); });
}

// e^x to about 2e-7, for x up to 88. Below -87 it stays at e^-87, and NaN stays NaN.
inline Floats exp(Floats x) {
  constexpr float kRounder = 12582912.0F;  // 1.5 × 2^23: adding it leaves an integer in the low bits
  x = max(splat(-87.0F), x);
  const Floats shifted = x * 1.44269504F + kRounder;
  const Floats power = shifted - kRounder;
  const Floats r = x - power * 0.693359375F + power * 2.12194440e-4F;  // x - power × ln 2, in two parts
  const Floats series =
      1.0F + r * (1.0F + r * (0.5F + r * (1.0F / 6 + r * (1.0F / 24 + r * (1.0F / 120 + r * (1.0F / 720))))));
  return series * from_bits((bits_of(shifted) + 127) << 23);
}

// A full vector of a row, at index `at`.
struct Whole {
  int64_t at;
  [[nodiscard]] Floats get(const float* row, float /*fill*/ = 0) const { return load(row + at); }
  void put(float* row, Floats v) const { store(row + at, v); }
};

// The last `count` elements of a row. The other lanes read as `fill`, and are not written.
struct Tail {
  int64_t at;
  int64_t count;
  [[nodiscard]] Floats get(const float* row, float fill = 0) const {
    Floats v = splat(fill);
    std::memcpy(&v, row + at, count * sizeof(float));
    return v;
  }
  void put(float* row, Floats v) const { std::memcpy(row + at, &v, count * sizeof(float)); }
};

// Calls visit(Whole) along a row of `length` elements, then visit(Tail) for what is left.
template <class Visit>
[[gnu::always_inline]] inline void sweep(int64_t length, Visit visit) {
  int64_t at = 0;
  for (; at + kLanes <= length; at += kLanes) visit(Whole{at});
  if (at < length) visit(Tail{at, length - at});
}

}  // namespace locogym::simd::LOCOGYM_ISA

// The copy of space::function for this CPU. Each copy's namespace, inside `space`, must declare it.
#if defined(__x86_64__)
#define LOCOGYM_DISPATCH(space, function)                                                                \
  (::locogym::cpu::instruction_set() == ::locogym::cpu::InstructionSet::avx512 ? space::avx512::function \
   : ::locogym::cpu::instruction_set() == ::locogym::cpu::InstructionSet::avx2 ? space::avx2::function   \
                                                                               : space::portable::function)
#else
#define LOCOGYM_DISPATCH(space, function) space::portable::function
#endif

// Repeats declarations in the namespace of every copy.
#define LOCOGYM_FOR_EACH_ISA(...) \
  namespace portable {            \
  __VA_ARGS__                     \
  }                               \
  namespace avx2 {                \
  __VA_ARGS__                     \
  }                               \
  namespace avx512 {              \
  __VA_ARGS__                     \
  }
