#pragma once

// What the matrix products share. A panel of b is packed to stay in the L1 cache; a streams past it, an
// element at a time, while a tile of c sits in registers.

#include "harness/toolkit/kernels/kernels.hpp"

namespace locogym::cpu::LOCOGYM_ISA {

using namespace simd::LOCOGYM_ISA;

// A tile takes 24 of AVX-512's 32 registers, and 12 of the others' 16.
inline constexpr int kTileRows = 6;
inline constexpr int kTileVectors = kLanes == 16 ? 4 : 2;
inline constexpr int64_t kPanelWidth = int64_t{kTileVectors} * kLanes;
inline constexpr int64_t kPanelDepth = kLanes == 16 ? 128 : 256;
inline constexpr int64_t kCacheLine = 16;  // in floats

// Runs of memory to bring into the L2 cache before they are needed.
struct Ahead {
  const float* first = nullptr;
  int64_t runs = 0;
  int64_t length = 0;
  int64_t stride = 0;
};

struct Tile {
  MatrixView a{};
  const float* panel = nullptr;  // [depth, panel_stride]
  int64_t panel_stride = kPanelWidth;
  int64_t depth = 0;
  float scale;
  const float* addend;  // null for none
  int64_t addend_stride;
  float* c;
  int64_t c_stride;
  int64_t columns;
};

// `Lanes::add_product(sum, factor, b)` is the arithmetic.
template <class Lanes, int Rows, int Vectors>
[[gnu::always_inline]] inline void multiply_tile(const Tile& tile, int64_t first_row) {
  Floats sums[Rows][Vectors] = {};
  const float* a = tile.a.data + first_row * tile.a.row_stride;
  const float* panel = tile.panel;
#pragma GCC unroll 6
  for (int row = 0; row < Rows; ++row) {
#pragma GCC unroll 4
    for (int64_t at = 0; at < int64_t{Vectors} * kLanes; at += kCacheLine)
      __builtin_prefetch(tile.c + (first_row + row) * tile.c_stride + at, /*rw=*/1);
  }
#pragma GCC unroll 4
  for (int64_t k = 0; k < tile.depth; ++k, a += tile.a.column_stride, panel += tile.panel_stride) {
    Floats b[Vectors];
#pragma GCC unroll 4
    for (int64_t v = 0; v < Vectors; ++v) b[v] = load(panel + v * kLanes);
#pragma GCC unroll 6
    for (int row = 0; row < Rows; ++row) {
      const float factor = a[row * tile.a.row_stride];
#pragma GCC unroll 4
      for (int v = 0; v < Vectors; ++v) sums[row][v] = Lanes::add_product(sums[row][v], factor, b[v]);
    }
  }
  const float scale = tile.scale;
  const auto finish = [&](auto last) __attribute__((always_inline)) {
#pragma GCC unroll 6
    for (int row = 0; row < Rows; ++row) {
      float* c = tile.c + (first_row + row) * tile.c_stride;
      const float* addend = tile.addend;
      const int64_t offset = (first_row + row) * tile.addend_stride;
      const auto put = [&](auto part, Floats sum) __attribute__((always_inline)) {
        part.put(c, addend != nullptr ? sum * scale + part.get(addend + offset) : sum * scale);
      };
#pragma GCC unroll 4
      for (int64_t v = 0; v + 1 < Vectors; ++v) put(Whole{v * kLanes}, sums[row][v]);
      put(last, sums[row][Vectors - 1]);
    }
  };
  constexpr int64_t kLast = int64_t{Vectors - 1} * kLanes;
  if (tile.columns == kLast + kLanes) {
    finish(Whole{kLast});
  } else {
    finish(Tail{kLast, tile.columns - kLast});
  }
}

template <class Lanes, int Vectors = kTileVectors>
void multiply_panel(const Tile tile, int64_t rows, const Ahead ahead) {
  if constexpr (Vectors > 1) {
    if (tile.columns <= int64_t{Vectors - 1} * kLanes) {
      multiply_panel<Lanes, Vectors - 1>(tile, rows, ahead);
      return;
    }
  }
  int64_t row = 0;
  const int64_t runs_a_tile = ahead.runs * kTileRows / rows + 1;
  for (int64_t run = 0; row + kTileRows <= rows; row += kTileRows) {
    for (const int64_t end = least(run + runs_a_tile, ahead.runs); run < end; ++run) {
      for (int64_t at = 0; at < ahead.length; at += kCacheLine)
        __builtin_prefetch(ahead.first + run * ahead.stride + at, /*rw=*/0, /*locality=*/2);
    }
    multiply_tile<Lanes, kTileRows, Vectors>(tile, row);
  }
  if (row + 4 <= rows) multiply_tile<Lanes, 4, Vectors>(tile, std::exchange(row, row + 4));
  if (row + 2 <= rows) multiply_tile<Lanes, 2, Vectors>(tile, std::exchange(row, row + 2));
  if (row < rows) multiply_tile<Lanes, 1, Vectors>(tile, row);
}

// Transposes a square of kLanes rows by interleaving its halves log2(kLanes) times.
inline void transpose_square(const float* from, int64_t from_stride, float* to, int64_t to_stride) {
  Floats rows[kLanes];
#pragma GCC unroll 16
  for (int i = 0; i < kLanes; ++i) rows[i] = load(from + i * from_stride);
#pragma GCC unroll 4
  for (int round = 1; round < kLanes; round *= 2) {
    Floats mixed[kLanes];
#pragma GCC unroll 8
    for (int64_t i = 0; i < kLanes / 2; ++i) {
      const Floats upper = rows[i];
      const Floats lower = rows[i + kLanes / 2];
      mixed[2 * i] = shuffle<[](int lane) { return lane / 2 + lane % 2 * kLanes; }>(upper, lower);
      mixed[2 * i + 1] =
          shuffle<[](int lane) { return (kLanes + lane) / 2 + lane % 2 * kLanes; }>(upper, lower);
    }
#pragma GCC unroll 16
    for (int i = 0; i < kLanes; ++i) rows[i] = mixed[i];
  }
#pragma GCC unroll 16
  for (int i = 0; i < kLanes; ++i) store(to + i * to_stride, rows[i]);
}

// Of the product's rows from `row`, its depth from `k` and a panel's columns from `column`: all but the
// factors.
inline Tile tile_of(const Gemm& g, int64_t row, int64_t k, int64_t column) {
  float* c = g.c + row * g.c_stride + column;
  const bool adds_to_c = g.accumulate || k > 0;
  const float* bias = g.bias != nullptr ? g.bias + column : nullptr;
  return {.scale = g.scale,
          .addend = adds_to_c ? c : bias,
          .addend_stride = adds_to_c ? g.c_stride : 0,
          .c = c,
          .c_stride = g.c_stride,
          .columns = least(kPanelWidth, g.n - column)};
}

inline MatrixView from_corner(MatrixView view, int64_t row, int64_t column) {
  return {view.data + row * view.row_stride + column * view.column_stride, view.row_stride,
          view.column_stride};
}

// The part of b that follows the panel at (k, column).
inline Ahead next_panel(const Gemm& g, int64_t k, int64_t column, int64_t panel_depth) {
  column += kPanelWidth;
  if (column >= g.n) {
    column = 0;
    k += panel_depth;
  }
  if (k >= g.k) return {};
  const float* first = g.b.data + k * g.b.row_stride + column * g.b.column_stride;
  const int64_t depth = least(panel_depth, g.k - k);
  const int64_t width = least(kPanelWidth, g.n - column);
  return g.b.column_stride == 1 ? Ahead{first, depth, width, g.b.row_stride}
                                : Ahead{first, width, depth, g.b.column_stride};
}

}  // namespace locogym::cpu::LOCOGYM_ISA
