#pragma once

#include <vector>

#include "locogym/model.hpp"

namespace locogym::models {

// A GPT's sizes, and the slots of its tensors: what its two implementations share.
struct GptArchitecture {
  struct Layer {
    Slot weight;  // [outputs, inputs] for a linear layer
    Slot bias;
  };
  struct Block {
    Layer attention_norm, qkv, attention_out, mlp_norm, mlp_in, mlp_out;
  };

  int64_t heads = 0;
  int64_t width = 0;
  int64_t context = 0;
  int64_t vocabulary = 0;
  bool tanh_gelu = false;
  Slot tokens;
  Slot positions;
  std::vector<Block> blocks;
  Layer final_norm;  // declared last of the dense tensors
};

}  // namespace locogym::models
