#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "models/transformer/transformer_worker.hpp"

namespace locogym::models {

// A transformer on a CPU, with a hand-written backward pass. It takes a few sequences at a time from
// embedding to gradients, so that their activations stay in the cache, and each core keeps its workspace from
// step to step. Thread-safe.
class FusedTransformer {
 public:
  using MakeWorker = std::function<std::unique_ptr<TransformerWorker>()>;

  FusedTransformer(const TransformerShape& shape, MakeWorker make_worker)
      : shape_(shape), make_worker_(std::move(make_worker)) {}

  static bool suits(const Pass& pass);
  // Returns the mean loss. With `gradient_scale` it adds the gradient of that × loss to the replica's.
  // `addend`, if defined, is [batch, width]: the job's, which is given a gradient.
  at::Tensor run(Pass& pass, const at::Tensor& addend, std::optional<double> gradient_scale) const;

 private:
  double run_on_a_worker(const TransformerJob& job) const;

  TransformerShape shape_;
  MakeWorker make_worker_;
  mutable std::mutex mutex_;
  mutable std::vector<std::unique_ptr<TransformerWorker>> idle_workers_;
};

}  // namespace locogym::models
