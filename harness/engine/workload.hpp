#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "harness/engine/replica.hpp"

namespace locogym {

// Further figures of a model's own, by name.
using Metrics = std::map<std::string, double>;

struct BatchScore {
  double loss = 0;  // the mean over the batch
  std::optional<double> accuracy{};
  double weight = 0;  // what the means are over: its samples, or the tokens that count
  Metrics metrics{};
};

struct TrainingScore {
  at::Tensor loss;  // a scalar; undefined if nothing in the batch counts
  Metrics metrics{};
  int64_t nanoseconds_elsewhere = 0;  // of CPU time that the calling thread's clock does not see
};

// Where gradients come from: a model on data, or a recording. All nodes call one object at once; for those
// on a GPU, its DeviceThread does.
class Workload {
 public:
  virtual ~Workload() = default;

  [[nodiscard]] virtual const Layout& layout() const = 0;
  [[nodiscard]] virtual Weights initial_weights() const = 0;
  [[nodiscard]] virtual int64_t training_samples() const { return 0; }
  [[nodiscard]] virtual int64_t shard_size(int /*node*/) const { return 1; }
  [[nodiscard]] virtual bool is_bound_to_cpu() const { return false; }
  // Of a forward and backward pass; 0 if it is not known.
  [[nodiscard]] virtual double flops_a_sample() const { return 0; }
  // Adds this node's gradient for this step to the replica's.
  virtual TrainingScore compute_gradients(Replica& replica, int node, int64_t step) const = 0;

  // How many of a GPU's `nodes` to give compute_stacked_gradients at once; 0 if it has none. It is asked
  // before their replicas take up memory.
  [[nodiscard]] virtual int64_t most_stacked(const Weights& /*start*/, at::Device /*device*/,
                                             int64_t /*nodes*/) const {
    return 0;
  }
  // As compute_gradients for each of `nodes`, whose replicas are those of `stack`. Returns their losses.
  virtual at::Tensor compute_stacked_gradients(Replica& /*stack*/, std::span<const int> /*nodes*/,
                                               int64_t /*step*/) const {
    throw std::logic_error("this workload stacks no passes");
  }

  // Raised, for the runs that it concerns, whenever a change to the harness gives them other results.
  [[nodiscard]] virtual int harness_revision() const { return 1; }

  // 0 if there is nothing to evaluate on.
  [[nodiscard]] virtual int64_t validation_batches() const { return 0; }
  [[nodiscard]] virtual BatchScore validate(const Weights& /*weights*/, int64_t /*batch*/) const {
    return {};
  }
};

}  // namespace locogym
