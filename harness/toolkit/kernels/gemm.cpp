// The matrix product in fp32.

#include "harness/toolkit/kernels/tiles.hpp"

namespace locogym::cpu::LOCOGYM_ISA {
namespace {

// Rows of a at a time, to stay in the L2 cache. A transposed a fills it less evenly, and CPUs without AVX-512
// have a smaller one.
constexpr int64_t kBlockRows = 528;
constexpr int64_t kTransposedBlockRows = kLanes == 16 ? 528 : 132;

struct FloatLanes {
  static Floats add_product(Floats sum, float factor, Floats b) { return sum + factor * b; }
};

// Copies b[depth, columns] into panel[depth, kPanelWidth], with zeros up to a whole vector.
void pack_panel(MatrixView b, int64_t depth, int64_t columns, float* panel) {
  if (b.column_stride == 1) {
    const auto copy_rows = [&](int64_t width) __attribute__((always_inline)) {
      for (int64_t k = 0; k < depth; ++k) {
        const float* row = b.data + k * b.row_stride;
        // The next panel's part of this row, which the hardware does not foresee.
        for (int64_t at = 0; at < kPanelWidth; at += kCacheLine)
          __builtin_prefetch(row + kPanelWidth + at, /*rw=*/0, /*locality=*/2);
        sweep(width, [&](auto part) { store(panel + k * kPanelWidth + part.at, part.get(row)); });
      }
    };
    columns == kPanelWidth ? copy_rows(kPanelWidth) : copy_rows(columns);  // a constant width unrolls
    return;
  }
  for (int64_t column = 0; column < columns; column += kLanes) {
    int64_t k = 0;
    for (; b.row_stride == 1 && column + kLanes <= columns && k + kLanes <= depth; k += kLanes) {
      transpose_square(b.data + column * b.column_stride + k, b.column_stride,
                       panel + k * kPanelWidth + column, kPanelWidth);
    }
    for (; k < depth; ++k) {
      for (int64_t j = column; j < column + kLanes; ++j) {
        panel[k * kPanelWidth + j] = j < columns ? b.data[k * b.row_stride + j * b.column_stride] : 0;
      }
    }
  }
}

// Several columns go together, since each sum waits for its last addition.
template <int Columns>
void multiply_by_dots(const Gemm& g, int64_t column) {
  for (; column + Columns <= g.n; column += Columns) {
    for (int64_t row = 0; row < g.m; ++row) {
      Floats sums[Columns] = {};
      sweep(g.k, [&](auto part) __attribute__((always_inline)) {
        const Floats a = part.get(g.a.data + row * g.a.row_stride);
#pragma GCC unroll 4
        for (int i = 0; i < Columns; ++i)
          sums[i] += a * part.get(g.b.data + (column + i) * g.b.column_stride);
      });
#pragma GCC unroll 4
      for (int i = 0; i < Columns; ++i) {
        float& c = g.c[row * g.c_stride + column + i];
        const float bias = g.bias != nullptr ? g.bias[column + i] : 0;
        c = g.scale * sum_lanes(sums[i]) + (g.accumulate ? c : bias);
      }
    }
  }
  if constexpr (Columns > 1) multiply_by_dots<Columns - 1>(g, column);
}

}  // namespace

void gemm_by_dots(const Gemm& g) { multiply_by_dots<4>(g, 0); }

void gemm_with(const Gemm& g, float* scratch) {
  const int64_t block_rows = g.a.column_stride == 1 ? kBlockRows : kTransposedBlockRows;
  for (int64_t row = 0; row < g.m; row += block_rows) {
    const int64_t rows = least(block_rows, g.m - row);
    for (int64_t k = 0; k < g.k; k += kPanelDepth) {
      for (int64_t column = 0; column < g.n; column += kPanelWidth) {
        const MatrixView b = from_corner(g.b, k, column);
        Tile tile = tile_of(g, row, k, column);
        tile.a = from_corner(g.a, row, k);
        tile.depth = least(kPanelDepth, g.k - k);
        // Rows an odd number of cache lines apart do not evict one another.
        const bool usable_as_it_is =
            b.column_stride == 1 && tile.columns % kLanes == 0 &&
            (rows <= kTileRows || b.row_stride <= kPanelWidth || b.row_stride % 32 == 16);
        if (usable_as_it_is) {
          tile.panel = b.data;
          tile.panel_stride = b.row_stride;
        } else {
          pack_panel(b, tile.depth, tile.columns, scratch);
          tile.panel = scratch;
        }
        multiply_panel<FloatLanes>(tile, rows, next_panel(g, k, column, kPanelDepth));
      }
    }
  }
}

}  // namespace locogym::cpu::LOCOGYM_ISA
