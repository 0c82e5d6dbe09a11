#include "harness/toolkit/kernels/kernels.hpp"

namespace locogym::cpu::LOCOGYM_ISA {
namespace {

// A row and its mirror image become their sum and difference, each with its own halves' sum and difference.
void fold_rows(const float* __restrict upper, const float* __restrict lower, int64_t half,
               float* __restrict sum, float* __restrict difference) {
  for (int64_t j = 0; j < half; ++j) {
    const int64_t mirror = 2 * half - 1 - j;
    const float left_sum = upper[j] + lower[j];
    const float right_sum = upper[mirror] + lower[mirror];
    const float left_difference = upper[j] - lower[j];
    const float right_difference = upper[mirror] - lower[mirror];
    sum[j] = left_sum + right_sum;
    sum[half + j] = left_sum - right_sum;
    difference[j] = left_difference + right_difference;
    difference[half + j] = left_difference - right_difference;
  }
}

void add_interleaved(const float* __restrict halves, int64_t half, float* __restrict row, float keep) {
  for (int64_t j = 0; j < half; ++j) {
    row[2 * j] = keep * row[2 * j] + halves[j];
    row[2 * j + 1] = keep * row[2 * j + 1] + halves[half + j];
  }
}

void unfold_rows(const float* __restrict even, const float* __restrict odd, int64_t width,
                 float* __restrict upper, float* __restrict lower) {
  for (int64_t j = 0; j < width; ++j) {
    upper[j] = even[j] + odd[j];
    lower[j] = even[j] - odd[j];
  }
}

}  // namespace

void add_dct(const EvenTile& tile, const float* values, float scale, float* coefficients, float keep) {
  const int64_t width = tile.width;
  const int64_t rows = tile.height / 2;
  const int64_t columns = width / 2;
  float* first = tile.scratch;
  float* second = tile.scratch + tile.height * width;
  for (int64_t i = 0; i < rows; ++i) {
    fold_rows(values + i * tile.stride, values + (tile.height - 1 - i) * tile.stride, columns,
              first + i * width, first + (rows + i) * width);
  }
  for (int64_t parity = 0; parity < 2; ++parity) {
    cpu::gemm({tile.height,
               columns,
               columns,
               {first + parity * columns, width},
               {tile.across + parity * columns * columns, columns},
               second + parity * columns,
               width});
  }
  for (int64_t parity = 0; parity < 2; ++parity) {
    cpu::gemm({rows,
               width,
               rows,
               {tile.down + parity * tile.height, 2 * tile.height},
               {second + parity * rows * width, width},
               first + parity * width,
               2 * width,
               scale});
  }
  for (int64_t i = 0; i < tile.height; ++i)
    add_interleaved(first + i * width, columns, coefficients + i * width, keep);
}

void inverse_dct_down(const EvenTile& tile, const float* rows, float* values) {
  const int64_t width = tile.width;
  const int64_t half = tile.height / 2;
  for (int64_t parity = 0; parity < 2; ++parity) {
    cpu::gemm({half,
               width,
               half,
               {tile.down + parity * tile.height, 1, 2 * tile.height},
               {rows + parity * width, 2 * width},
               tile.scratch + parity * half * width,
               width});
  }
  for (int64_t i = 0; i < half; ++i) {
    unfold_rows(tile.scratch + i * width, tile.scratch + (half + i) * width, width, values + i * tile.stride,
                values + (tile.height - 1 - i) * tile.stride);
  }
}

}  // namespace locogym::cpu::LOCOGYM_ISA
