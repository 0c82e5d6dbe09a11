#include "models/gpt/gpt_stacked.hpp"

#include "models/transformer/stacked_layers.hpp"

namespace locogym::models {
namespace {

// Causal attention, in which the nodes' sequences are one batch. qkv: [nodes, tokens, 3 × width]
at::Tensor attend_stacked(const GptArchitecture& gpt, const at::Tensor& qkv, double dropout) {
  // each: [sequences, heads, context, width / heads]
  std::vector<at::Tensor> parts = qkv.view({-1, gpt.context, 3 * gpt.width}).split(gpt.width, 2);
  for (at::Tensor& part : parts) part = part.unflatten(2, {gpt.heads, -1}).transpose(1, 2);
  const at::Tensor mixed =
      at::scaled_dot_product_attention(parts[0], parts[1], parts[2], {}, dropout, /*is_causal=*/true);
  return mixed.transpose(1, 2).reshape({qkv.size(0), -1, gpt.width});
}

}  // namespace

at::Tensor stacked_gpt_losses(const GptArchitecture& gpt, Pass& pass, int64_t nodes, const at::Tensor& addend,
                              double dropout) {
  const auto linear = [&](GptArchitecture::Layer layer, const at::Tensor& x) {
    return stacked::linear(x, pass.weight(layer.weight), pass.weight(layer.bias));
  };
  const auto norm = [&](GptArchitecture::Layer layer, const at::Tensor& x) {
    return stacked::layer_norm(x, pass.weight(layer.weight), pass.weight(layer.bias));
  };
  const auto drop = [&](const at::Tensor& x) { return at::dropout(x, dropout, /*train=*/true); };

  const Batch& batch = pass.batch();
  // x: [nodes, sequences, context, width], and then [nodes, tokens, width]
  at::Tensor x = stacked::embedding(pass.weight(gpt.tokens), batch.inputs.view({nodes, -1}));
  x = x.unflatten(1, {-1, gpt.context}) + pass.weight(gpt.positions).unsqueeze(1);
  if (addend.defined()) x = x + addend.view({nodes, -1, 1, gpt.width});
  x = drop(x.flatten(1, 2));
  for (const GptArchitecture::Block& block : gpt.blocks) {
    const at::Tensor mixed = attend_stacked(gpt, linear(block.qkv, norm(block.attention_norm, x)), dropout);
    x = x + drop(linear(block.attention_out, mixed));
    const at::Tensor hidden = linear(block.mlp_in, norm(block.mlp_norm, x));
    x = x + drop(linear(block.mlp_out, at::gelu(hidden, gpt.tanh_gelu ? "tanh" : "none")));
  }
  return stacked::token_losses(norm(gpt.final_norm, x), pass.weight(gpt.tokens), batch.targets);
}

}  // namespace locogym::models
