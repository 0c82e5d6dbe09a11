#pragma once

#include <cstdint>

#include "locogym/model.hpp"

namespace locogym::models {

// What the pieces that GPT and Llama share must know of either.
struct TransformerShape {
  int64_t width = 0;
  int64_t context = 0;
  int64_t vocabulary = 0;
  int64_t heads = 0;
  int64_t kv_heads = 0;  // each serves heads / kv_heads neighbouring heads
  int64_t head_width = 0;
  Slot tokens;          // [vocabulary, width]
  Slot head;            // the same shape, and the same slot if they are tied
  int dense_slots = 0;  // they are declared first
};

// An initialiser.
inline auto normal(double deviation) {
  return [=](const at::Tensor& tensor, Random& random) { tensor.normal_(0, deviation, random.generator()); };
}

}  // namespace locogym::models
