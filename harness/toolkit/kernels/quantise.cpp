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

void two_bit_codes(const float* __restrict values, int64_t count, float centre, float step,
                   uint8_t* __restrict codes) {
  for (int64_t i = 0; i < count; ++i) {
    const float place = (values[i] - centre) / step + 2;
    codes[i] =
        static_cast<uint8_t>((place > 0.5F) + (place >= 1.5F) + (place > 2.5F));  // halves go to the even
  }
}

int64_t centre_members(const float* __restrict values, const uint8_t* __restrict codes, int64_t count,
                       int wanted, float centre, float* __restrict terms) {
  int64_t members = 0;
  for (int64_t i = 0; i < count; ++i) {
    const int is_member = codes[i] == wanted;
    terms[i] = (values[i] - centre) * static_cast<float>(is_member);
    members += is_member;
  }
  return members;
}

void add_two_bit_levels(float* values, int64_t count, const uint8_t* packed, const float* levels) {
  const Floats choices[] = {splat(levels[0]), splat(levels[1]), splat(levels[2]), splat(levels[3])};
  sweep(count, [&](auto part) {
    int32_t word = 0;
    if (part.at + kLanes <= count) {
      std::memcpy(&word, packed + part.at / 4, kLanes / 4);
    } else {
      std::memcpy(&word, packed + part.at / 4, (count - part.at + 3) / 4);
    }
    const Ints codes = (Ints{} + word) >> (2 * lane_numbers());
    const Floats low = (codes & 1) != 0 ? choices[1] : choices[0];
    const Floats high = (codes & 1) != 0 ? choices[3] : choices[2];
    part.put(values, part.get(values) + ((codes & 2) != 0 ? high : low));
  });
}

}  // namespace locogym::cpu::LOCOGYM_ISA
