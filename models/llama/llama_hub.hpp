#pragma once

// The Llama as transformers' LlamaForCausalLM; see locogym/hub_model.hpp.

#include <string>
#include <string_view>

#include "models/llama/llama_architecture.hpp"

namespace locogym::models {

std::string llama_config(const LlamaArchitecture& llama);
Settings changes_to_match_llama(const LlamaArchitecture& llama, std::string_view config);

}  // namespace locogym::models
