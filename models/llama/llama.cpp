// Llama: pre-norm blocks without biases, with RMSNorm, rotary positions, grouped-query attention and SwiGLU.
// Tensors carry the names that Hugging Face's transformers gives them. features() is the definition, for one
// node or a stack of them; llama_worker.hpp is its fast twin for CPUs.

#include <fmt/format.h>

#include <cmath>
#include <numbers>
#include <numeric>

#include "locogym/device.hpp"
#include "locogym/hub_model.hpp"
#include "models/llama/llama_hub.hpp"
#include "models/llama/llama_worker.hpp"
#include "models/transformer/fused_transformer.hpp"
#include "models/transformer/stacked_layers.hpp"

namespace locogym::models {
namespace {

struct LlamaSize {
  int layers;
  int heads;
  int kv_heads;
  int width;
  int hidden;
  int context;
  int rope_base = 10'000;
  int rope_factor = 1;
};

// In fp32, as transformers works them out, since a late position's angle shows the rounding.
at::Tensor rotations_of(const LlamaArchitecture& llama) {
  using Scaling = LlamaArchitecture;
  at::Tensor speeds =
      at::pow(llama.rope_base, at::arange(0, llama.head_width, 2, at::kFloat) / llama.head_width)
          .reciprocal();
  if (llama.rope_factor != 1) {
    const at::Tensor turns = speeds * (Scaling::kOriginalContext / (2 * std::numbers::pi));
    const at::Tensor unslowed = (turns - Scaling::kFewTurns) / (Scaling::kManyTurns - Scaling::kFewTurns);
    speeds = at::lerp(speeds / llama.rope_factor, speeds, unslowed.clamp(0, 1));
  }
  const at::Tensor angles = at::outer(at::arange(llama.context, at::kFloat), speeds);
  return at::stack({angles.cos(), angles.sin()});
}

// The layers that differ between one node's pass and a stack's.
struct NodeLayers {
  static at::Tensor linear(const at::Tensor& x, const at::Tensor& weight) { return at::linear(x, weight); }
  static at::Tensor norm(const at::Tensor& x, const at::Tensor& weight, double epsilon) {
    return at::rms_norm(x, {x.size(2)}, weight, epsilon);
  }
};
struct StackLayers {
  static at::Tensor linear(const at::Tensor& x, const at::Tensor& weight) {
    return stacked::linear(x, weight, {});
  }
  static constexpr auto norm = stacked::rms_norm;
};

class Llama final : public Model, public Stackable, public HubModel {
 public:
  Llama(Options& options, const DataShape& data, LlamaSize preset) {
    const int layers = static_cast<int>(
        options.integer("layers", preset.layers, Range::between(1, 4096), "transformer blocks"));
    read_shape(options, preset);
    const bool is_tied = options.flag("tied", true, "the head is the token table");
    const bool fused =
        options.choice("kernels", "fused", {"fused", "aten"},
                       "fused: on a GPU, many nodes a pass; on a CPU, only for fp32") == "fused";
    if (data.vocabulary < 1)
      throw UsageError("a Llama reads text or tokens, and this data is neither; choose another model");
    llama_.vocabulary = data.vocabulary;
    llama_.rotations = rotations_of(llama_);
    declare_tensors(layers, is_tied);
    if (fused) fused_.emplace(llama_, [this] { return llama_worker(llama_); });
  }

  [[nodiscard]] SampleShape sample_shape() const override { return {llama_.context}; }

  // Two operations a weight forward and four backward; attention counts its causal half.
  [[nodiscard]] double flops_a_sample() const override {
    const int64_t block =
        llama_.width * (2 * (llama_.heads + llama_.kv_heads) * llama_.head_width + 3 * llama_.hidden) +
        llama_.context * llama_.heads * llama_.head_width;
    const int64_t per_token = std::ssize(llama_.blocks) * block + llama_.vocabulary * llama_.width;
    return 6.0 * static_cast<double>(llama_.context) * static_cast<double>(per_token);
  }

  Score forward(Pass& pass) const override {
    if (!pass.training() && can_fuse(pass)) return {fused_->run(pass, {}, std::nullopt)};
    const Batch& batch = pass.batch();
    const at::Tensor x = features<NodeLayers>(pass, at::embedding(pass.weight(llama_.tokens), batch.inputs));
    const at::Tensor logits = at::linear(x, pass.weight(llama_.head));
    return {at::cross_entropy_loss(logits.flatten(0, 1), batch.targets.flatten())};
  }

  at::Tensor backward(Pass& pass, double scale) const override {
    return can_fuse(pass) ? fused_->run(pass, {}, scale) : Model::backward(pass, scale);
  }

  [[nodiscard]] bool stacks() const override { return fused_.has_value(); }

  at::Tensor stacked_losses(Pass& pass, int64_t nodes) const override {
    const Batch& batch = pass.batch();
    const at::Tensor x = stacked::embedding(pass.weight(llama_.tokens), batch.inputs.view({nodes, -1}));
    return stacked::token_losses(features<StackLayers>(pass, x), pass.weight(llama_.head), batch.targets);
  }

  [[nodiscard]] std::string hub_config() const override { return llama_config(llama_); }
  [[nodiscard]] Settings changes_to_match(std::string_view config) const override {
    return changes_to_match_llama(llama_, config);
  }

 private:
  static constexpr double kDeviation = 0.02;

  [[nodiscard]] bool can_fuse(const Pass& pass) const { return fused_ && FusedTransformer::suits(pass); }

  void read_shape(Options& options, LlamaSize preset) {
    const int heads = options.positive("heads", preset.heads, "attention heads");
    llama_.heads = heads;
    llama_.kv_heads = options.positive("kv_heads", std::gcd(preset.kv_heads, heads),
                                       "heads of keys and values, which groups of the others share");
    if (heads % llama_.kv_heads != 0)
      options.refuse("kv_heads", fmt::format("must divide the {} heads", heads));
    const int width = options.positive("width", preset.width, "features a token");
    llama_.width = width;
    if (width % heads != 0 && !options.given("head_width"))
      options.refuse("heads", fmt::format("must divide the width of {}; or set head_width", width));
    llama_.head_width = options.positive("head_width", std::max(1, width / heads),
                                         "features a head; by default width / heads");
    if (llama_.head_width % 2 != 0)
      options.refuse("head_width", "must be even, since positions turn its features in pairs");
    llama_.hidden = options.integer(
        "hidden", std::max<int64_t>(1, llama_.width * preset.hidden / preset.width),
        Range::between(1, INT32_MAX), "features inside the MLP; by default in proportion to the width");
    llama_.context = options.positive("context", preset.context, "tokens a sample");
    llama_.rope_base =
        options.number("rope_base", preset.rope_base, Range::at_least(1), "θ of the rotary positions");
    llama_.rope_factor = options.number("rope_factor", preset.rope_factor, Range::at_least(1),
                                        "Llama 3's slowing of the long rotations; 1 for none");
    llama_.norm_epsilon = options.number("norm_epsilon", 1e-5, Range::above(0), "ε of RMSNorm");
  }

  void declare_tensors(int layers, bool is_tied) {
    const int64_t width = llama_.width;
    const int64_t queries = llama_.heads * llama_.head_width;
    const int64_t keys = llama_.kv_heads * llama_.head_width;
    const auto norm = [&](const std::string& name, int block) {
      return declare({.name = name + ".weight",
                      .shape = {width},
                      .block = block,
                      .initialise = [](const at::Tensor& tensor, Random&) { tensor.fill_(1); }});
    };
    TensorSpec table{.name = "model.embed_tokens.weight",
                     .shape = {llama_.vocabulary, width},
                     .role = Role::embedding,
                     .initialise = normal(kDeviation)};
    if (is_tied) table.aliases = {"lm_head.weight"};
    llama_.tokens = declare(table);
    for (int i = 0; i < layers; ++i) {
      const std::string block = fmt::format("model.layers.{}.", i);
      const auto matrix = [&](const char* name, int64_t inputs, int64_t outputs) {
        return declare({.name = block + name + ".weight",
                        .shape = {outputs, inputs},
                        .role = Role::hidden,
                        .block = i,
                        .initialise = normal(kDeviation)});
      };
      llama_.blocks.push_back(
          {norm(block + "input_layernorm", i), matrix("self_attn.q_proj", width, queries),
           matrix("self_attn.k_proj", width, keys), matrix("self_attn.v_proj", width, keys),
           matrix("self_attn.o_proj", queries, width), norm(block + "post_attention_layernorm", i),
           matrix("mlp.gate_proj", width, llama_.hidden), matrix("mlp.up_proj", width, llama_.hidden),
           matrix("mlp.down_proj", llama_.hidden, width)});
    }
    llama_.final_norm = norm("model.norm", -1);
    table.name = "lm_head.weight";
    table.role = Role::head;
    llama_.head = is_tied ? llama_.tokens : declare(table);
    llama_.dense_slots = static_cast<int>(tensors().size());
  }

  // From the embeddings to the head's input. x: [batch, context, width], or a stack's [nodes, tokens, width]
  template <class Layers>
  at::Tensor features(Pass& pass, at::Tensor x) const {
    const auto linear = [&](Slot weight, const at::Tensor& y) {
      return Layers::linear(y, pass.weight(weight));
    };
    const auto norm = [&](Slot weight) { return Layers::norm(x, pass.weight(weight), llama_.norm_epsilon); };
    const at::Tensor rotations = upload(llama_.rotations, x.device());
    for (const LlamaArchitecture::Block& block : llama_.blocks) {
      at::Tensor y = norm(block.attention_norm);
      const at::Tensor mixed =
          attend(linear(block.query, y), linear(block.key, y), linear(block.value, y), rotations);
      x = x + linear(block.attention_out, mixed);
      y = norm(block.mlp_norm);
      x = x + linear(block.down, at::silu(linear(block.gate, y)) * linear(block.up, y));
    }
    return norm(llama_.final_norm);
  }

  // Causal attention. Its inputs and its result are shaped as x is, but for their last axis.
  [[nodiscard]] at::Tensor attend(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
                                  const at::Tensor& rotations) const {
    // [sequences, heads, context, head_width]
    const auto by_head = [&](const at::Tensor& x) {
      return x.view({-1, llama_.context, x.size(2) / llama_.head_width, llama_.head_width}).transpose(1, 2);
    };
    const auto rotated = [&](const at::Tensor& x) {
      const std::vector<at::Tensor> halves = x.chunk(2, -1);
      return at::cat({halves[0] * rotations[0] - halves[1] * rotations[1],
                      halves[1] * rotations[0] + halves[0] * rotations[1]},
                     -1);
    };
    // Only some of a GPU's fused kernels take fewer keys than queries, and none in fp32.
    const auto shared = [&](const at::Tensor& x) {
      return x.unsqueeze(2).expand({-1, -1, llama_.heads / llama_.kv_heads, -1, -1}).flatten(1, 2);
    };
    return at::scaled_dot_product_attention(rotated(by_head(query)), shared(rotated(by_head(key))),
                                            shared(by_head(value)), {}, 0, /*is_causal=*/true)
        .transpose(1, 2)
        .reshape(query.sizes());
  }

  LlamaArchitecture llama_;
  std::optional<FusedTransformer> fused_;
};

template <LlamaSize Preset>
std::unique_ptr<Model> llama(Options& options, const DataShape& data) {
  return std::make_unique<Llama>(options, data, Preset);
}

}  // namespace

LOCOGYM_MODEL("llama-tiny", llama<LlamaSize{2, 2, 1, 64, 192, 64}>,
              "a Llama for trials: 0.12 million parameters on text")
LOCOGYM_MODEL("llama-small", llama<LlamaSize{4, 2, 1, 128, 384, 128}>,
              "a Llama for CPUs: 0.82 million parameters on text")
LOCOGYM_MODEL("llama-135m", llama<LlamaSize{30, 9, 3, 576, 1536, 1024, 100'000}>, "the shape of SmolLM2-135M")
LOCOGYM_MODEL("llama-360m", llama<LlamaSize{32, 15, 5, 960, 2560, 1024, 100'000}>,
              "the shape of SmolLM2-360M")
LOCOGYM_MODEL("llama-1b", llama<LlamaSize{16, 32, 8, 2048, 8192, 1024, 500'000, 32}>,
              "the shape of Llama 3.2 1B")

}  // namespace locogym::models
