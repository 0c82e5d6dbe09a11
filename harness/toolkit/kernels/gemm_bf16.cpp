// The matrix product in bf16. Two values that follow one another in depth share the 32 bits of a float, and
// one instruction adds both their products. So such pairs go through the tiles of fp32, at half the depth.

#include "harness/toolkit/kernels/tiles.hpp"

#if defined(__AVX512BF16__)

namespace locogym::cpu::LOCOGYM_ISA {
namespace {

constexpr int64_t kPairedDepth = 2 * kPanelDepth;
constexpr int64_t kPairedRows = 264;  // of a at a time
constexpr int64_t kPanelFloats = kPanelDepth * kPanelWidth;
// Odd numbers of cache lines.
constexpr int64_t kStrideOfDepth = kPanelDepth + kCacheLine;
constexpr int64_t kStrideOfRows = 17 * kCacheLine;
static_assert(kStrideOfRows >= kPairedRows && kPanelFloats + kPairedRows * kStrideOfDepth <= kGemmScratch);

struct PairLanes {
  static Floats add_product(Floats sum, float factor, Floats b) {
    return _mm512_dpbf16_ps(sum, __builtin_bit_cast(__m512bh, _mm512_set1_ps(factor)),
                            __builtin_bit_cast(__m512bh, b));
  }
};

// Lanes from `count` on are zero.
Floats load_first(const float* values, int64_t count) {
  if (count >= kLanes) return load(values);
  return _mm512_maskz_loadu_ps(count > 0 ? (1U << count) - 1 : 0, values);
}

// The rounded values of `first`, and then those of `second`.
Floats rounded(Floats first, Floats second) {
  return __builtin_bit_cast(Floats, _mm512_cvtne2ps_pbh(second, first));
}

// Lane i pairs first[i] with second[i].
Floats interleaved(Floats first, Floats second) {
  const Ints places = lane_numbers() | (lane_numbers() + kLanes) << 16;
  return __builtin_bit_cast(Floats,
                            _mm512_permutexvar_epi16(__builtin_bit_cast(__m512i, places),
                                                     __builtin_bit_cast(__m512i, rounded(first, second))));
}

// from[lines, depth], contiguous along the depth → to[lines, pairs]
void pair_along(const float* from, int64_t from_stride, int64_t lines, int64_t depth, float* to,
                int64_t to_stride) {
  for (int64_t line = 0; line < lines; ++line, from += from_stride, to += to_stride) {
    for (int64_t k = 0; k < depth; k += int64_t{2} * kLanes)
      store(to + k / 2,
            rounded(load_first(from + k, depth - k), load_first(from + k + kLanes, depth - k - kLanes)));
  }
}

// from[depth, lines], contiguous across the lines → to[pairs, lines]
void pair_across(const float* from, int64_t from_stride, int64_t lines, int64_t depth, float* to,
                 int64_t to_stride) {
  for (int64_t k = 0; k < depth; k += 2, from += 2 * from_stride, to += to_stride) {
    for (int64_t line = 0; line < lines; line += kLanes) {
      const Floats second = k + 1 < depth ? load_first(from + from_stride + line, lines - line) : Floats{};
      store(to + line, interleaved(load_first(from + line, lines - line), second));
    }
  }
}

MatrixView pair_rows(MatrixView a, int64_t rows, int64_t depth, float* to) {
  if (a.column_stride == 1) {
    pair_along(a.data, a.row_stride, rows, depth, to, kStrideOfDepth);
    return {to, kStrideOfDepth, 1};
  }
  pair_across(a.data, a.column_stride, rows, depth, to, kStrideOfRows);
  return {to, 1, kStrideOfRows};
}

void pair_panel(MatrixView b, int64_t depth, int64_t columns, float* panel) {
  if (b.column_stride == 1) {
    pair_across(b.data, b.row_stride, columns, depth, panel, kPanelWidth);
    return;
  }
  alignas(64) float square[kLanes * kLanes];
  for (int64_t column = 0; column < columns; column += kLanes) {
    const int64_t lines = least(kLanes, columns - column);
    if (lines < kLanes) std::memset(square, 0, sizeof square);
    for (int64_t k = 0; k < depth; k += int64_t{2} * kLanes) {
      pair_along(b.data + column * b.column_stride + k, b.column_stride, lines,
                 least(int64_t{2} * kLanes, depth - k), square, kLanes);
      transpose_square(square, kLanes, panel + k / 2 * kPanelWidth + column, kPanelWidth);
    }
  }
}

}  // namespace

void gemm_bf16_with(const Gemm& g, float* scratch) {
  for (int64_t row = 0; row < g.m; row += kPairedRows) {
    const int64_t rows = least(kPairedRows, g.m - row);
    for (int64_t k = 0; k < g.k; k += kPairedDepth) {
      const int64_t depth = least(kPairedDepth, g.k - k);
      const MatrixView a = pair_rows(from_corner(g.a, row, k), rows, depth, scratch + kPanelFloats);
      for (int64_t column = 0; column < g.n; column += kPanelWidth) {
        Tile tile = tile_of(g, row, k, column);
        tile.a = a;
        tile.panel = scratch;
        tile.depth = (depth + 1) / 2;
        pair_panel(from_corner(g.b, k, column), depth, tile.columns, scratch);
        multiply_panel<PairLanes>(tile, rows, next_panel(g, k, column, kPairedDepth));
      }
    }
  }
}

}  // namespace locogym::cpu::LOCOGYM_ISA

#endif
