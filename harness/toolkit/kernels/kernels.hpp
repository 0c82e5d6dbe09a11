#pragma once

#include "locogym/cpu.hpp"
#include "locogym/simd.hpp"

namespace locogym::cpu {

inline constexpr int64_t kTopKPadding = 16;
inline constexpr int64_t kGemmScratch = 64 << 10;  // floats

constexpr int64_t in_whole_lines(int64_t floats) { return (floats + 15) / 16 * 16; }
// An odd number of cache lines: rows that far apart do not evict one another, and a product need not pack
// them.
constexpr int64_t stride_for(int64_t floats) { return in_whole_lines(floats) / 32 * 32 + 16; }

// c[size, size] = scale × aᵀ·b + share × addend, which must be symmetric but for rounding. Only half is
// computed. All are row-major with one stride, and `size` is a multiple of 16. c overlaps none of the others.
struct SymmetricProduct {
  int64_t size, depth, stride;
  const float* a;  // [depth, size]
  const float* b;
  float* c;
  float scale = 1;
  const float* addend = nullptr;
  float share = 0;
};

// A tile with even sides, and the orthonormal DCT-II of each axis. Even frequencies are symmetric about the
// middle and odd ones antisymmetric, so each transform is two of half the size: half the arithmetic.
struct EvenTile {
  int64_t height, width;
  int64_t stride;       // between the rows of its values; the coefficients are contiguous
  const float* down;    // [height, height], as [frequency, position]
  const float* across;  // [2, width / 2, width / 2], as [frequency % 2, position, frequency / 2]
  float* scratch;       // 2 × height × width
};

// clang-format off
LOCOGYM_FOR_EACH_ISA(
  // Where the rows of a and the columns of b are contiguous.
  void gemm_by_dots(const Gemm& product);
  // For a depth of 1 or more. `scratch` has kGemmScratch floats, aligned to 64 bytes.
  void gemm_with(const Gemm& product, float* scratch);
  void gemm_bf16_with(const Gemm& product, float* scratch);  // the avx512 copy alone has it
  void multiply_symmetric(const SymmetricProduct& product);
  // to[row * stride + column] = scale × from(row, column)
  void copy_scaled(MatrixView from, int64_t rows, int64_t columns, float scale, float* to, int64_t stride);
  // values *= factor, rounded once from fp64
  void scale_exactly(float* values, int64_t count, double factor);
  double sum_of_squares(const float* values, int64_t count);
  bool all_finite(const float* values, int64_t count);
  // Fills values[0, count) with draws in [0, 1), for a count below 2^32. Every copy gives the same.
  void uniform(float* values, int64_t count, uint64_t key);
  // Writes `first` plus the index of each of the k largest magnitudes, ascending; ties go to the
  // lowest. `scratch` has 2 × (length + kTopKPadding) floats.
  void top_k(const float* values, int64_t length, int64_t k, int64_t first, int64_t* indices, float* scratch);
  // coefficients ← keep × coefficients + scale × the DCT of the values
  void add_dct(const EvenTile& tile, const float* values, float scale, float* coefficients, float keep);
  // The inverse down the columns alone, from rows that have been transformed back already.
  void inverse_dct_down(const EvenTile& tile, const float* rows, float* values);
  // Sets bit i of each plane, of ⌈count / 8⌉ bytes, where value i is positive, or zero.
  void pack_signs(const float* values, int64_t count, uint8_t* positive, uint8_t* zero);
  // codes = ⌊noise + values × factor⌋ + levels, kept within [0, 2 × levels]
  void round_at_random(const float* values, const float* noise, int64_t count, float factor, int levels, uint8_t* codes);
  // codes = round((values − centre) / step + 2), kept within [0, 3]; 0 for NaN
  void two_bit_codes(const float* values, int64_t count, float centre, float step, uint8_t* codes);
  // terms = (values − centre) × (1 where the code is `wanted`, else 0). Returns how many are.
  int64_t centre_members(const float* values, const uint8_t* codes, int64_t count, int wanted, float centre, float* terms);
  // values[i] += levels[code i], for four levels and packed codes
  void add_two_bit_levels(float* values, int64_t count, const uint8_t* packed, const float* levels);
  // c[rows, size] = a[rows, size] · b[size, size], skipping a's zeros where they are many.
  void multiply_sparse(const float* a, const float* b, int64_t rows, int64_t size, float* c);
)
// clang-format on

}  // namespace locogym::cpu
