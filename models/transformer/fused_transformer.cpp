#include "models/transformer/fused_transformer.hpp"

#include <ATen/Parallel.h>
#include <ATen/autocast_mode.h>

#include <future>

namespace locogym::models {
namespace {

// The worker indexes memory with them, where ATen would check.
const int64_t* checked_tokens(const at::Tensor& tokens, const TransformerShape& shape) {
  TORCH_CHECK(tokens.dim() == 2 && tokens.size(1) == shape.context && tokens.is_contiguous(),
              "a transformer needs contiguous tokens of shape [batch, ", shape.context, "], not ",
              tokens.sizes());
  const std::span ids(tokens.const_data_ptr<int64_t>(), tokens.numel());
  for (const int64_t id : ids)
    TORCH_CHECK(id >= 0 && id < shape.vocabulary, "token ", id, " is outside the vocabulary of ",
                shape.vocabulary);
  return ids.data();
}

std::vector<float*> pointers_to(const std::vector<at::Tensor>& tensors) {
  std::vector<float*> pointers;
  pointers.reserve(tensors.size());
  for (const at::Tensor& tensor : tensors) pointers.push_back(tensor.data_ptr<float>());
  return pointers;
}

}  // namespace

bool FusedTransformer::suits(const Pass& pass) {
  return pass.batch().inputs.is_cpu() &&
         (!at::autocast::is_autocast_enabled(at::kCPU) || cpu::multiplies_bf16());
}

double FusedTransformer::run_on_a_worker(const TransformerJob& job) const {
  std::unique_lock lock(mutex_);
  std::unique_ptr<TransformerWorker> worker;
  if (!idle_workers_.empty()) {
    worker = std::move(idle_workers_.back());
    idle_workers_.pop_back();
  }
  lock.unlock();
  if (!worker) worker = make_worker_();
  const double loss = worker->run(job);
  lock.lock();
  idle_workers_.push_back(std::move(worker));
  return loss;
}

at::Tensor FusedTransformer::run(Pass& pass, const at::Tensor& addend,
                                 std::optional<double> gradient_scale) const {
  const Batch& batch = pass.batch();
  const int64_t* inputs = checked_tokens(batch.inputs, shape_);
  const int64_t* targets = checked_tokens(batch.targets, shape_);
  TORCH_CHECK(batch.inputs.sizes() == batch.targets.sizes(), "a batch's inputs and targets differ in shape");
  const int64_t sequences = batch.inputs.size(0);
  const auto tokens = static_cast<double>(batch.inputs.numel());

  // A node with several threads gives each a share of the sequences, and gradients of its own.
  const int64_t shares = std::min<int64_t>(at::get_num_threads(), sequences);
  std::vector<const float*> weights;
  std::vector<std::vector<at::Tensor>> gradients(shares);
  for (int slot = 0; slot < shape_.dense_slots; ++slot) {
    weights.push_back(pass.weight({slot}).const_data_ptr<float>());
    for (int64_t share = 0; share < shares && gradient_scale; ++share) {
      gradients[share].push_back(share == 0 ? pass.gradient({slot}) : at::zeros_like(pass.gradient({slot})));
    }
  }
  if (addend.defined() && gradient_scale) addend.mutable_grad() = at::zeros_like(addend);

  const bool is_bf16 = at::autocast::is_autocast_enabled(at::kCPU);
  const auto run_share = [&](int64_t share) {
    const int64_t first = sequences * share / shares;
    const std::vector<float*> own_gradients = pointers_to(gradients[share]);
    TransformerJob job{weights, own_gradients, sequences * (share + 1) / shares - first,
                       inputs + first * shape_.context, targets + first * shape_.context};
    job.token_scale = static_cast<float>(gradient_scale.value_or(0) / tokens);
    job.is_bf16 = is_bf16;
    if (addend.defined()) job.addend = addend.const_data_ptr<float>() + first * shape_.width;
    if (addend.defined() && gradient_scale)
      job.addend_gradient = addend.grad().data_ptr<float>() + first * shape_.width;
    return run_on_a_worker(job);
  };
  std::vector<std::future<double>> others;
  for (int64_t share = 1; share < shares; ++share)
    others.push_back(std::async(std::launch::async, run_share, share));
  double loss = run_share(0);
  for (int64_t share = 1; share < shares; ++share) {
    loss += others[share - 1].get();
    for (size_t slot = 0; slot < gradients[share].size(); ++slot)
      gradients[0][slot].add_(gradients[share][slot]);
  }
  return at::scalar_tensor(loss / tokens, at::kFloat);
}

}  // namespace locogym::models
