#include "harness/toolkit/kernels/tiles.hpp"

namespace locogym::cpu::LOCOGYM_ISA {

void copy_scaled(MatrixView from, int64_t rows, int64_t columns, float scale, float* to, int64_t stride) {
  for (int64_t first = 0; first < rows; first += kLanes) {
    const int64_t end = least(rows, first + kLanes);
    int64_t done = 0;  // columns
    for (; from.row_stride == 1 && end == first + kLanes && done + kLanes <= columns; done += kLanes)
      transpose_square(from.data + done * from.column_stride + first, from.column_stride,
                       to + first * stride + done, stride);
    for (int64_t row = first; row < end; ++row) {
      float* target = to + row * stride;
      const float* source = from.data + row * from.row_stride;
      if (from.column_stride != 1) {
        for (int64_t column = done; column < columns; ++column)
          target[column] = source[column * from.column_stride];
        source = target;
      }
      sweep(columns, [&](auto part) { part.put(target, part.get(source) * scale); });
    }
  }
}

void scale_exactly(float* values, int64_t count, double factor) {
  for (int64_t i = 0; i < count; ++i) values[i] = static_cast<float>(values[i] * factor);
}

}  // namespace locogym::cpu::LOCOGYM_ISA
