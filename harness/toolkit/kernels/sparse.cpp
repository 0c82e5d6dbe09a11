// Kernels that find, or use, the few values of a buffer that matter.

#include "harness/toolkit/kernels/kernels.hpp"

namespace locogym::cpu::LOCOGYM_ISA {
namespace {

using namespace simd::LOCOGYM_ISA;

// Magnitudes are compared as integers: the order is the same, and NaN comes first.
Ints key_of(Floats v) { return bits_of(abs(v)); }

int64_t count_at_least(const float* magnitudes, int64_t padded_count, int32_t key) {
  int64_t count = 0;
  for (int64_t at = 0; at < padded_count; at += kLanes) {
    count += __builtin_popcount(lane_mask(bits_of(load(magnitudes + at)) >= key));
  }
  return count;
}

// A key that at least k of the magnitudes reach: the k-th largest, or one that exactly k reach. It is
// found bit by bit, which is faster than a partition because it has no branch to mispredict.
int32_t threshold_for(const float* magnitudes, int64_t padded_count, int64_t k) {
  int32_t key = 0;
  for (int32_t bit = 1 << 30; bit != 0; bit >>= 1) {
    const int64_t count = count_at_least(magnitudes, padded_count, key | bit);
    if (count == k) return key | bit;
    key |= count > k ? bit : 0;
  }
  return key;
}

int64_t whole_vectors(int64_t count) { return (count + kLanes - 1) / kLanes * kLanes; }

// If k groups each hold a magnitude of t or more, so do k values. That bound leaves few candidates.
int32_t lower_bound_for(const float* values, int64_t length, int64_t k, float* maxima) {
  const int64_t groups = whole_vectors(2 * k);
  if (2 * groups > length) return 0;
  for (int64_t at = 0; at < groups; at += kLanes) store(maxima + at, Floats{});
  for (int64_t start = 0; start < length; start += groups) {
    sweep(least(groups, length - start), [&](auto part) {
      const Ints old = bits_of(load(maxima + part.at));
      const Ints next = key_of(part.get(values + start));
      store(maxima + part.at, from_bits(old > next ? old : next));
    });
  }
  return threshold_for(maxima, groups, k);
}

}  // namespace

void top_k(const float* values, int64_t length, int64_t k, int64_t first, int64_t* indices, float* scratch) {
  float* magnitudes = scratch;
  float* places = scratch + length + kTopKPadding;  // holds the bits of int32
  const int32_t bound = lower_bound_for(values, length, k, magnitudes);
  int64_t candidates = 0;
  sweep(length, [&](auto part) {
    for (uint32_t lanes = lane_mask(key_of(part.get(values)) >= bound); lanes != 0; lanes &= lanes - 1) {
      const auto place = static_cast<int32_t>(part.at + __builtin_ctz(lanes));
      if (place >= length) break;
      magnitudes[candidates] = __builtin_fabsf(values[place]);
      std::memcpy(places + candidates++, &place, sizeof place);
    }
  });
  store(magnitudes + candidates, splat(-1));  // a negative key never counts

  const int32_t threshold = threshold_for(magnitudes, whole_vectors(candidates), k);
  const int64_t above =
      threshold == INT32_MAX ? 0 : count_at_least(magnitudes, whole_vectors(candidates), threshold + 1);
  for (int64_t i = 0, ties_left = k - above, taken = 0; taken < k; ++i) {
    const auto key = __builtin_bit_cast(int32_t, magnitudes[i]);
    int32_t place = 0;
    std::memcpy(&place, places + i, sizeof place);
    indices[taken] = first + place;
    taken += key > threshold || (key == threshold && ties_left-- > 0) ? 1 : 0;
  }
}

void multiply_sparse(const float* a, const float* b, int64_t rows, int64_t size, float* c) {
  int64_t nonzeros = 0;
  sweep(rows * size, [&](auto part) { nonzeros += __builtin_popcount(lane_mask(part.get(a) != 0)); });
  if (nonzeros * 16 > rows * size) {
    gemm({rows, size, size, {a, size}, {b, size}, c, size});
    return;
  }
  std::memset(c, 0, rows * size * sizeof(float));
  // The places first: a loop over them has no branch to mispredict.
  constexpr int64_t kBatch = 256;
  int32_t places[kBatch + kLanes];
  int64_t count = 0;
  const auto add_rows = [&] {
    for (int64_t i = 0; i < count; ++i) {
      const int64_t column = places[i] % static_cast<int32_t>(size);
      const float factor = a[places[i]];
      float* sum = c + (places[i] - column);
      sweep(size, [&](auto part) { part.put(sum, part.get(sum) + factor * part.get(b + column * size)); });
    }
    count = 0;
  };
  sweep(rows * size, [&](auto part) {
    for (uint32_t lanes = lane_mask(part.get(a) != 0); lanes != 0; lanes &= lanes - 1) {
      places[count++] = static_cast<int32_t>(part.at + __builtin_ctz(lanes));
    }
    if (count >= kBatch) add_rows();
  });
  add_rows();
}

}  // namespace locogym::cpu::LOCOGYM_ISA
