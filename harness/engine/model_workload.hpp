#pragma once

#include <memory>
#include <vector>

#include "harness/engine/run_config.hpp"
#include "harness/engine/sampler.hpp"
#include "harness/engine/validation_set.hpp"
#include "harness/engine/workload.hpp"

namespace locogym {

// Every sample's class; empty for data without classes.
std::vector<int64_t> labels_of(const Dataset& dataset, const Samples& samples);
// The validation samples to score, at most `limit`.
ValidationSet scored_samples(const Dataset& dataset, const Samples& samples, int64_t limit);

// A model on a data set.
class ModelWorkload final : public Workload {
 public:
  // Throws UsageError if the data is too short for the model or the nodes.
  ModelWorkload(std::unique_ptr<Dataset> dataset, std::unique_ptr<Model> model, const RunConfig& config);

  [[nodiscard]] const Layout& layout() const override { return *layout_; }
  [[nodiscard]] int64_t training_samples() const override { return training_->size(); }
  [[nodiscard]] int64_t shard_size(int node) const override { return sampler_.shard_size(node); }
  // See RunConfig::validation_limit.
  [[nodiscard]] int64_t validation_limit() const { return validation_limit_; }
  [[nodiscard]] int64_t micro_batch() const { return micro_batch_; }
  [[nodiscard]] double flops_a_sample() const override { return model_->flops_a_sample(); }

  [[nodiscard]] Weights initial_weights() const override { return Weights::initial(layout_, seed_); }
  TrainingScore compute_gradients(Replica& replica, int node, int64_t step) const override;
  [[nodiscard]] int64_t most_stacked(const Weights& start, at::Device device, int64_t nodes) const override;
  at::Tensor compute_stacked_gradients(Replica& stack, std::span<const int> nodes,
                                       int64_t step) const override;
  [[nodiscard]] int harness_revision() const override;
  [[nodiscard]] int64_t validation_batches() const override;
  [[nodiscard]] BatchScore validate(const Weights& weights, int64_t batch) const override;

 private:
  // Adds the gradient of `share` × the loss, and returns the loss; of each node, for a stack.
  at::Tensor take_pass(Replica& replica, std::span<const int64_t> samples, Random random, double share) const;
  void try_passes(Replica& replica, int64_t samples) const;

  std::unique_ptr<Dataset> dataset_;
  std::unique_ptr<Model> model_;
  const Stackable* stackable_;  // the model again, if it stacks passes
  std::shared_ptr<const Layout> layout_;
  std::unique_ptr<Samples> training_;
  std::unique_ptr<Samples> validation_;
  Sampler sampler_;
  int64_t validation_limit_;
  ValidationSet scored_;
  int64_t micro_batch_;
  int64_t ranks_a_gpu_;
  int64_t seed_;
  bool bf16_;
};

}  // namespace locogym
