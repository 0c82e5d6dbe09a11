#pragma once

#include <memory>

#include "models/gpt/gpt_architecture.hpp"
#include "models/transformer/transformer_worker.hpp"

namespace locogym::models {

// The GPT of gpt.cpp without dropout, for a FusedTransformer. A job's addend goes to every position's
// embedding. `gpt` must outlive it.
std::unique_ptr<TransformerWorker> gpt_worker(const GptArchitecture& gpt);

}  // namespace locogym::models
