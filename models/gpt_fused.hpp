#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "models/gpt_architecture.hpp"

namespace locogym::models {

class GptWorker;
struct GptJob;

// The GPT of gpt.cpp without dropout, in fp32 on a CPU, with a hand-written backward pass. It takes
// a few sequences at a time from embedding to gradients, so that their activations stay in the cache,
// and each core keeps its workspace from step to step. Thread-safe.
class FusedGpt {
 public:
  explicit FusedGpt(GptArchitecture architecture);
  ~FusedGpt();

  // Returns the mean loss. With `gradient_scale` it adds the gradient of that × loss to the replica's.
  // `addend`, if defined, is [batch, width]: added to every position's embedding, and given a gradient.
  at::Tensor run(Pass& pass, const at::Tensor& addend, std::optional<double> gradient_scale) const;

 private:
  double run_on_a_worker(const GptJob& job) const;

  GptArchitecture architecture_;
  mutable std::mutex mutex_;
  mutable std::vector<std::unique_ptr<GptWorker>> idle_workers_;
};

}  // namespace locogym::models
