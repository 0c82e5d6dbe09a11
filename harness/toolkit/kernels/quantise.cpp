#include "harness/toolkit/kernels/kernels.hpp"

namespace locogym::cpu::LOCOGYM_ISA {

using namespace simd::LOCOGYM_ISA;

void pack_signs(const float* values, int64_t count, uint8_t* positive, uint8_t* zero) {
  constexpr int64_t kWord = 32;
  for (int64_t start = 0; start < count; start += kWord) {
    const int64_t length = least(kWord, count - start);
    uint32_t positives = 0;
    uint32_t zeros = 0;
    sweep(length, [&](auto part) {
      const Floats v = part.get(values + start, -1);
      positives |= lane_mask(v > 0) << part.at;
      zeros |= lane_mask(v == 0) << part.at;
    });
    for (int64_t bit = 0; bit < length; bit += 8) {
      positive[(start + bit) / 8] = static_cast<uint8_t>(positives >> bit);
      zero[(start + bit) / 8] = static_cast<uint8_t>(zeros >> bit);
    }
  }
}

void round_at_random(const float* values, const float* noise, int64_t count, float factor, int levels,
                     uint8_t* codes) {
  using Bytes = uint8_t __attribute__((vector_size(kLanes)));
  const Floats limit = splat(static_cast<float>(levels));
  sweep(count, [&](auto part) {
    const Floats bounded = min(max(part.get(noise) + part.get(values) * factor, -limit), limit);
    const Ints truncated = __builtin_convertvector(bounded, Ints);
    // A comparison gives -1 where it holds.
    const Bytes bytes = __builtin_convertvector(
        truncated + (__builtin_convertvector(truncated, Floats) > bounded) + levels, Bytes);
    if (part.at + kLanes <= count) {
      std::memcpy(codes + part.at, &bytes, kLanes);
    } else {
      std::memcpy(codes + part.at, &bytes, count - part.at);
    }
  });
}

}  // namespace locogym::cpu::LOCOGYM_ISA
