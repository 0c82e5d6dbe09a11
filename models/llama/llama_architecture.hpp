#pragma once

#include <vector>

#include "models/transformer/transformer_shape.hpp"

namespace locogym::models {

// A Llama's sizes, and the slots of its tensors: what its implementations share.
struct LlamaArchitecture : TransformerShape {
  // Matrices are [outputs, inputs].
  struct Block {
    Slot attention_norm, query, key, value, attention_out, mlp_norm, gate, up, down;
  };

  // Llama 3's scaling of the rotations: a pair that turns less than once in the original context is slowed by
  // rope_factor, and one that turns more than four times not at all.
  static constexpr double kOriginalContext = 8192;
  static constexpr double kFewTurns = 1;
  static constexpr double kManyTurns = 4;

  int64_t hidden = 0;  // of the MLP
  double norm_epsilon = 0;
  double rope_base = 0;
  double rope_factor = 1;
  std::vector<Block> blocks;
  Slot final_norm;
  at::Tensor rotations;  // [2, context, head_width / 2], on the CPU: each angle's cosine, and its sine

  [[nodiscard]] bool is_tied() const { return head.index == tokens.index; }
};

}  // namespace locogym::models
