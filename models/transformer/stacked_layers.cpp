#include "models/transformer/stacked_layers.hpp"

#include <ATen/ATen.h>

#include <cmath>

namespace locogym::models::stacked {

at::Tensor embedding(const at::Tensor& table, const at::Tensor& ids) {
  const at::Tensor first_rows = at::arange(0, table.size(0) * table.size(1), table.size(1), ids.options());
  return at::embedding(table.flatten(0, 1), ids + first_rows.unsqueeze(1));
}

at::Tensor linear(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& bias) {
  if (x.size(0) == 1) return at::linear(x, weight.squeeze(0), bias.defined() ? bias.squeeze(0) : bias);
  return bias.defined() ? at::baddbmm(bias.unsqueeze(1), x, weight.mT()) : at::bmm(x, weight.mT());
}

at::Tensor layer_norm(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& bias) {
  if (x.size(0) == 1) return at::layer_norm(x, {x.size(2)}, weight.squeeze(0), bias.squeeze(0));
  return at::addcmul(bias.unsqueeze(1), at::layer_norm(x, {x.size(2)}), weight.unsqueeze(1));
}

at::Tensor rms_norm(const at::Tensor& x, const at::Tensor& weight, double epsilon) {
  if (x.size(0) == 1) return at::rms_norm(x, {x.size(2)}, weight.squeeze(0), epsilon);
  return at::rms_norm(x, {x.size(2)}, {}, epsilon) * weight.unsqueeze(1);
}

at::Tensor token_losses(const at::Tensor& x, const at::Tensor& table, const at::Tensor& targets) {
  constexpr int64_t kMultiple = 64;
  const int64_t nodes = table.size(0);
  const int64_t vocabulary = table.size(1);
  const int64_t missing = (kMultiple - vocabulary % kMultiple) % kMultiple;
  at::Tensor padded = table;
  at::Tensor bias;
  if (missing > 0) {
    padded = at::constant_pad_nd(table, {0, 0, 0, missing});
    bias = at::zeros({nodes, vocabulary + missing}, table.options());
    bias.narrow(1, vocabulary, missing).fill_(-INFINITY);
  }
  const at::Tensor logits = stacked::linear(x, padded, bias).flatten(0, 1);
  // Autocasting would give the same values, by way of an fp32 copy of all the log-probabilities.
  const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::autocast_dispatch_keyset);
  return at::cross_entropy_loss(logits, targets.flatten(), {}, at::Reduction::None)
      .view({nodes, -1})
      .mean(1, /*keepdim=*/false, at::kFloat);
}

}  // namespace locogym::models::stacked
