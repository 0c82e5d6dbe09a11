#pragma once

#include "models/gpt/gpt_architecture.hpp"

namespace locogym::models {

// The GPT of gpt.cpp for a stack of nodes, as Stackable::stacked_losses. `addend`, if defined, is [samples,
// width], and is added to every position's embedding.
at::Tensor stacked_gpt_losses(const GptArchitecture& gpt, Pass& pass, int64_t nodes, const at::Tensor& addend,
                              double dropout);

}  // namespace locogym::models
