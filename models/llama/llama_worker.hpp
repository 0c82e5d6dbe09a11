#pragma once

#include <memory>

#include "models/llama/llama_architecture.hpp"
#include "models/transformer/transformer_worker.hpp"

namespace locogym::models {

// The Llama of llama.cpp, for a FusedTransformer. `llama` must outlive it.
std::unique_ptr<TransformerWorker> llama_worker(const LlamaArchitecture& llama);

}  // namespace locogym::models
