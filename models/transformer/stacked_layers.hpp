#pragma once

// A language model's layers for a stack of nodes (locogym::Stackable). Activations are [nodes, tokens,
// features], and each weight has a leading axis of nodes. A stack of one takes LibTorch's usual layers.

#include <ATen/core/Tensor.h>

namespace locogym::models::stacked {

// table: [nodes, rows, features]; ids: [nodes, tokens]
at::Tensor embedding(const at::Tensor& table, const at::Tensor& ids);
at::Tensor linear(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& bias);
at::Tensor layer_norm(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& bias);
at::Tensor rms_norm(const at::Tensor& x, const at::Tensor& weight, double epsilon);

// [nodes]: the mean cross-entropy of x·tableᵀ. Tensor cores need the vocabulary to be a multiple of 64, so
// it is filled up with tokens that have no chance; that changes no loss and no gradient.
at::Tensor token_losses(const at::Tensor& x, const at::Tensor& table, const at::Tensor& targets);

}  // namespace locogym::models::stacked
