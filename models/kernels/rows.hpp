#pragma once

// The parts of a transformer that work row by row, for the fused CPU pass.

#include "locogym/cpu.hpp"
#include "locogym/simd.hpp"

namespace locogym::models {

// A row-major matrix. A copy refers to the same memory.
struct Rows {
  float* data = nullptr;
  int64_t count = 0;
  int64_t width = 0;
  int64_t stride = 0;

  [[gnu::always_inline]] float* operator[](int64_t row) const { return data + row * stride; }
  [[nodiscard]] Rows rows(int64_t first, int64_t length) const {
    return {data + first * stride, length, width, stride};
  }
  [[nodiscard]] Rows columns(int64_t first, int64_t length) const {
    return {data + first, count, length, stride};
  }
  [[nodiscard]] cpu::MatrixView view() const { return {data, stride}; }
};

// Attention skips the future in blocks of this many positions. Rows of scores have room for whole blocks.
inline constexpr int64_t kCausalBlock = 32;

// clang-format off
LOCOGYM_FOR_EACH_ISA(
  // x += branch, unless that has no data. Then unit = (x − mean) × inverse_deviation; y = unit × weight + bias.
  void add_and_normalise(Rows x, Rows branch, const float* weight, const float* bias, Rows unit,
                         float* inverse_deviation, Rows y);
  // Adds to dx, d_weight and d_bias.
  void normalise_backward(Rows dy, Rows unit, const float* inverse_deviation, const float* weight, Rows dx,
                          float* d_weight, float* d_bias);
  // The same two for RMSNorm, which takes no mean and has no bias.
  void add_and_rms_normalise(Rows x, Rows branch, const float* weight, float epsilon, Rows unit,
                             float* inverse_deviation, Rows y);
  void rms_normalise_backward(Rows dy, Rows unit, const float* inverse_deviation, const float* weight, Rows dx,
                              float* d_weight);
  // In each head of x, turns the pair (i, i + half a head) by the angle whose cosine and sine are in column i,
  // in the row of the token's position. A `direction` of −1 turns back.
  void rotate(Rows x, Rows cosines, Rows sines, float direction);
  // y = silu(gate) × up. `gate` and `up` each become the derivative of y by itself.
  void swiglu(Rows gate, Rows up, Rows y);
  // Multiplies both by dy, which makes them the gradients of gate and up.
  void swiglu_backward(Rows gate, Rows up, Rows dy);
  // In place; `slope` receives the derivative.
  void gelu(Rows x, Rows slope, bool tanh_form);
  // Adds x's rows to `sums`, after multiplying x in place by `factors` if that has data.
  void add_column_sums(Rows x, Rows factors, float* sums);
  // Row i becomes the softmax of its first i + 1 values, then zeros to the end of their block.
  void causal_softmax(Rows scores);
  // Turns the gradient of the probabilities into that of the scores, in place.
  void causal_softmax_backward(Rows probabilities, Rows gradient);
  // Returns the rows' summed cross-entropy, and leaves scale × its gradient in `logits`.
  double cross_entropy(Rows logits, const int64_t* targets, float scale);
)
// clang-format on

}  // namespace locogym::models
