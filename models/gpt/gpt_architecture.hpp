#pragma once

#include <vector>

#include "models/transformer/transformer_shape.hpp"

namespace locogym::models {

// A GPT's sizes, and the slots of its tensors: what its implementations share.
struct GptArchitecture : TransformerShape {
  struct Layer {
    Slot weight;  // [outputs, inputs] for a linear layer
    Slot bias;
  };
  struct Block {
    Layer attention_norm, qkv, attention_out, mlp_norm, mlp_in, mlp_out;
  };

  bool tanh_gelu = false;
  Slot positions;
  std::vector<Block> blocks;
  Layer final_norm;
};

}  // namespace locogym::models
