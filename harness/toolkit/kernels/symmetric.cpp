// Products that are symmetric: the squares of kLanes on and above the diagonal, and then their mirror images.

#include "harness/toolkit/kernels/tiles.hpp"

namespace locogym::cpu::LOCOGYM_ISA {
namespace {

constexpr int kStripRows = kLanes / 2;
constexpr int kStripVectors = 3;

// Of the depth from `first`: kStripRows rows from `row`, and that many vectors from `column`.
template <int Vectors>
void multiply_strip(const SymmetricProduct& p, int64_t first, int64_t row, int64_t column) {
  Floats sums[kStripRows][Vectors] = {};
  const float* a = p.a + first * p.stride + row;
  const float* b = p.b + first * p.stride + column;
#pragma GCC unroll 2
  for (int64_t left = least(kPanelDepth, p.depth - first); left > 0; --left, a += p.stride, b += p.stride) {
    Floats across[Vectors];
#pragma GCC unroll 3
    for (int64_t v = 0; v < Vectors; ++v) across[v] = load(b + v * kLanes);
#pragma GCC unroll 8
    for (int i = 0; i < kStripRows; ++i) {
#pragma GCC unroll 3
      for (int v = 0; v < Vectors; ++v) sums[i][v] += a[i] * across[v];
    }
  }
  const float* addend = first > 0 ? p.c : p.addend;
  const float share = first > 0 ? 1 : p.share;
  const float scale = p.scale;
  float* c = p.c;
  const int64_t stride = p.stride;
#pragma GCC unroll 8
  for (int i = 0; i < kStripRows; ++i) {
#pragma GCC unroll 3
    for (int64_t v = 0; v < Vectors; ++v) {
      const int64_t at = (row + i) * stride + column + v * kLanes;
      store(c + at, addend != nullptr ? sums[i][v] * scale + load(addend + at) * share : sums[i][v] * scale);
    }
  }
}

// An iteration would magnify whatever rounding leaves between the halves of a square on the diagonal.
void mirror_within(float* square, int64_t stride) {
  alignas(64) float image[kLanes * kLanes];
  transpose_square(square, stride, image, kLanes);
  for (int64_t row = 1; row < kLanes; ++row) {
    float* values = square + row * stride;
    store(values, lane_numbers() < static_cast<int32_t>(row) ? load(image + row * kLanes) : load(values));
  }
}

}  // namespace

void multiply_symmetric(const SymmetricProduct& p) {
  for (int64_t first = 0; first < p.depth; first += kPanelDepth) {
    for (int64_t end = p.size; end > 0; end -= int64_t{kStripVectors} * kLanes) {
      for (int64_t row = 0; row < end; row += kStripRows) {
        const int64_t vectors = least(kStripVectors, end / kLanes - row / kLanes);
        const auto multiply = vectors == 3   ? multiply_strip<3>
                              : vectors == 2 ? multiply_strip<2>
                                             : multiply_strip<1>;
        multiply(p, first, row, end - vectors * kLanes);
      }
    }
  }
  for (int64_t row = 0; row < p.size; row += kLanes) {
    mirror_within(p.c + row * p.stride + row, p.stride);
    for (int64_t column = row + kLanes; column < p.size; column += kLanes)
      transpose_square(p.c + row * p.stride + column, p.stride, p.c + column * p.stride + row, p.stride);
  }
}

}  // namespace locogym::cpu::LOCOGYM_ISA
