#pragma once

// The GPT as transformers' GPT2LMHeadModel; see locogym/hub_model.hpp.

#include <string>
#include <string_view>

#include "models/gpt/gpt_architecture.hpp"

namespace locogym::models {

std::string gpt2_config(const GptArchitecture& gpt, double dropout);
Settings changes_to_match_gpt2(const GptArchitecture& gpt, std::string_view config);

}  // namespace locogym::models
