#include "models/gpt_fused.hpp"

#include <ATen/Parallel.h>

#include <future>

#include "models/gpt_worker.hpp"

namespace locogym::models {
namespace {

// The worker indexes memory with them, where ATen would check.
const int64_t* checked_tokens(const at::Tensor& tokens, const GptArchitecture& gpt) {
  TORCH_CHECK(tokens.dim() == 2 && tokens.size(1) == gpt.context && tokens.is_contiguous(),
              "a GPT needs contiguous tokens of shape [batch, ", gpt.context, "], not ", tokens.sizes());
  const std::span ids(tokens.const_data_ptr<int64_t>(), tokens.numel());
  for (const int64_t id : ids)
    TORCH_CHECK(id >= 0 && id < gpt.vocabulary, "token ", id, " is outside the vocabulary of ",
                gpt.vocabulary);
  return ids.data();
}

std::vector<float*> pointers_to(const std::vector<at::Tensor>& tensors) {
  std::vector<float*> pointers;
  pointers.reserve(tensors.size());
  for (const at::Tensor& tensor : tensors) pointers.push_back(tensor.data_ptr<float>());
  return pointers;
}

}  // namespace

FusedGpt::FusedGpt(GptArchitecture architecture) : architecture_(std::move(architecture)) {}
FusedGpt::~FusedGpt() = default;

double FusedGpt::run_on_a_worker(const GptJob& job) const {
  std::unique_lock lock(mutex_);
  std::unique_ptr<GptWorker> worker;
  if (!idle_workers_.empty()) {
    worker = std::move(idle_workers_.back());
    idle_workers_.pop_back();
  }
  lock.unlock();
  if (!worker) worker = std::make_unique<GptWorker>(architecture_);
  const double loss = worker->run(job);
  lock.lock();
  idle_workers_.push_back(std::move(worker));
  return loss;
}

at::Tensor FusedGpt::run(Pass& pass, const at::Tensor& addend, std::optional<double> gradient_scale) const {
  const GptArchitecture& gpt = architecture_;
  const Batch& batch = pass.batch();
  const int64_t* inputs = checked_tokens(batch.inputs, gpt);
  const int64_t* targets = checked_tokens(batch.targets, gpt);
  TORCH_CHECK(batch.inputs.sizes() == batch.targets.sizes(), "a batch's inputs and targets differ in shape");
  const int64_t sequences = batch.inputs.size(0);
  const auto tokens = static_cast<double>(batch.inputs.numel());

  // A node with several threads gives each a share of the sequences, and gradients of its own.
  const int64_t shares = std::min<int64_t>(at::get_num_threads(), sequences);
  std::vector<const float*> weights;
  std::vector<std::vector<at::Tensor>> gradients(shares);
  for (int slot = 0; slot <= gpt.final_norm.bias.index; ++slot) {
    weights.push_back(pass.weight({slot}).const_data_ptr<float>());
    for (int64_t share = 0; share < shares && gradient_scale; ++share) {
      gradients[share].push_back(share == 0 ? pass.gradient({slot}) : at::zeros_like(pass.gradient({slot})));
    }
  }
  if (addend.defined() && gradient_scale) addend.mutable_grad() = at::zeros_like(addend);

  const auto run_share = [&](int64_t share) {
    const int64_t first = sequences * share / shares;
    const std::vector<float*> own_gradients = pointers_to(gradients[share]);
    GptJob job{weights, own_gradients, sequences * (share + 1) / shares - first, inputs + first * gpt.context,
               targets + first * gpt.context};
    job.token_scale = static_cast<float>(gradient_scale.value_or(0) / tokens);
    if (addend.defined()) job.addend = addend.const_data_ptr<float>() + first * gpt.width;
    if (addend.defined() && gradient_scale)
      job.addend_gradient = addend.grad().data_ptr<float>() + first * gpt.width;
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
