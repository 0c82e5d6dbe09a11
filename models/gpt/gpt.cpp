// GPT-2: pre-norm blocks with biases, learned positions, and a head tied to the token table. Tensors
// carry nanoGPT's names. forward() is the definition; gpt_worker.hpp is its fast twin for CPUs, and
// gpt_stacked.hpp for GPUs.

#include <fmt/format.h>

#include <cmath>

#include "locogym/hub_model.hpp"
#include "models/gpt/gpt_hub.hpp"
#include "models/gpt/gpt_stacked.hpp"
#include "models/gpt/gpt_worker.hpp"
#include "models/transformer/fused_transformer.hpp"

namespace locogym::models {
namespace {

struct GptSize {
  int layers;
  int heads;
  int width;
  int context;
};

class Gpt final : public Model, public Stackable, public HubModel {
 public:
  Gpt(Options& options, const DataShape& data, GptSize preset) {
    const int layers = static_cast<int>(
        options.integer("layers", preset.layers, Range::between(1, 4096), "transformer blocks"));
    gpt_.heads = options.positive("heads", preset.heads, "attention heads");
    const int64_t width = gpt_.width = options.positive("width", preset.width, "features a token");
    gpt_.context = options.positive("context", preset.context, "tokens a sample");
    gpt_.vocabulary = data.vocabulary;
    gpt_.tanh_gelu =
        options.choice("gelu", "exact", {"exact", "tanh"}, "GELU's form; GPT-2 used tanh") == "tanh";
    dropout_ = options.number("dropout", 0, Range::decay(), "share of activations dropped in training");
    const bool fused =
        options.choice("kernels", "fused", {"fused", "aten"},
                       "fused: on a GPU, many nodes a pass; on a CPU, only for fp32 without dropout") ==
        "fused";
    if (width % gpt_.heads != 0) {
      options.refuse("heads", fmt::format("must divide the width: {} does not divide {}", gpt_.heads, width));
    }
    if (data.vocabulary < 1)
      throw UsageError("a GPT reads text or tokens, and this data is neither; choose another model");

    gpt_.tokens = declare({.name = "transformer.wte.weight",
                           .shape = {data.vocabulary, width},
                           .role = Role::embedding,
                           .initialise = normal(kDeviation),
                           .aliases = {"lm_head.weight"}});
    gpt_.positions = declare({.name = "transformer.wpe.weight",
                              .shape = {gpt_.context, width},
                              .role = Role::embedding,
                              .initialise = normal(kDeviation)});
    const double residual_deviation = kDeviation / std::sqrt(2.0 * layers);
    for (int i = 0; i < layers; ++i) {
      const std::string name = fmt::format("transformer.h.{}.", i);
      gpt_.blocks.push_back({declare_norm(name + "ln_1", i),
                             declare_linear(name + "attn.c_attn", i, width, 3 * width, kDeviation),
                             declare_linear(name + "attn.c_proj", i, width, width, residual_deviation),
                             declare_norm(name + "ln_2", i),
                             declare_linear(name + "mlp.c_fc", i, width, 4 * width, kDeviation),
                             declare_linear(name + "mlp.c_proj", i, 4 * width, width, residual_deviation)});
    }
    gpt_.final_norm = declare_norm("transformer.ln_f", -1);
    gpt_.kv_heads = gpt_.heads;
    gpt_.head_width = width / gpt_.heads;
    gpt_.head = gpt_.tokens;
    gpt_.dense_slots = static_cast<int>(tensors().size());
    declare_documents(options);
    if (fused) fused_.emplace(gpt_, [this] { return gpt_worker(gpt_); });
  }

  [[nodiscard]] SampleShape sample_shape() const override { return {gpt_.context, documents_}; }

  // Two operations a weight forward and four backward; attention counts its causal half.
  [[nodiscard]] double flops_a_sample() const override {
    const int64_t per_width = std::ssize(gpt_.blocks) * (12 * gpt_.width + gpt_.context) + gpt_.vocabulary;
    return 6.0 * static_cast<double>(gpt_.context * gpt_.width) * static_cast<double>(per_width);
  }

  Score forward(Pass& pass) const override {
    if (!pass.training() && can_fuse(pass)) return {fused_->run(pass, document_rows(pass), std::nullopt)};
    const Batch& batch = pass.batch();
    // x: [batch, context, width]
    at::Tensor x = at::embedding(pass.weight(gpt_.tokens), batch.inputs) + pass.weight(gpt_.positions);
    if (documents_ > 0) x = x + document_rows(pass).to(x.scalar_type()).unsqueeze(1);
    x = drop(pass, x);
    for (const Block& block : gpt_.blocks) {
      const at::Tensor mixed = attend(pass, linear(pass, block.qkv, norm(pass, block.attention_norm, x)));
      x = x + drop(pass, linear(pass, block.attention_out, mixed));
      const at::Tensor hidden = linear(pass, block.mlp_in, norm(pass, block.mlp_norm, x));
      x = x + drop(pass, linear(pass, block.mlp_out, at::gelu(hidden, gpt_.tanh_gelu ? "tanh" : "none")));
    }
    const at::Tensor logits = at::linear(norm(pass, gpt_.final_norm, x), pass.weight(gpt_.tokens));
    return {at::cross_entropy_loss(logits.flatten(0, 1), batch.targets.flatten())};
  }

  at::Tensor backward(Pass& pass, double scale) const override {
    return can_fuse(pass) ? fused_->run(pass, document_rows(pass), scale) : Model::backward(pass, scale);
  }

  [[nodiscard]] bool stacks() const override { return fused_.has_value(); }

  at::Tensor stacked_losses(Pass& pass, int64_t nodes) const override {
    return stacked_gpt_losses(gpt_, pass, nodes, document_rows(pass), dropout_);
  }

  [[nodiscard]] std::string hub_config() const override {
    if (documents_ > 0)
      throw UsageError("transformers has no GPT-2 with `documents`; save to a file instead");
    return gpt2_config(gpt_, dropout_);
  }
  [[nodiscard]] Settings changes_to_match(std::string_view config) const override {
    return changes_to_match_gpt2(gpt_, config);
  }
  [[nodiscard]] bool is_transposed_on_hub(const TensorSpec& tensor) const override {
    return tensor.role == Role::hidden;
  }

 private:
  using Layer = GptArchitecture::Layer;
  using Block = GptArchitecture::Block;

  static constexpr double kDeviation = 0.02;

  [[nodiscard]] bool can_fuse(Pass& pass) const {
    return fused_ && FusedTransformer::suits(pass) && (dropout_ == 0 || !pass.training());
  }

  [[nodiscard]] at::Tensor document_rows(Pass& pass) const {
    return documents_ > 0 ? pass.rows(document_table_, pass.batch().documents) : at::Tensor();
  }

  Layer declare_linear(const std::string& name, int block, int64_t inputs, int64_t outputs,
                       double deviation) {
    return {declare({.name = name + ".weight",
                     .shape = {outputs, inputs},
                     .role = Role::hidden,
                     .block = block,
                     .initialise = normal(deviation)}),
            declare({.name = name + ".bias", .shape = {outputs}, .block = block})};
  }

  Layer declare_norm(const std::string& name, int block) {
    return {declare({.name = name + ".weight",
                     .shape = {gpt_.width},
                     .block = block,
                     .initialise = [](const at::Tensor& tensor, Random&) { tensor.fill_(1); }}),
            declare({.name = name + ".bias", .shape = {gpt_.width}, .block = block})};
  }

  void declare_documents(Options& options) {
    documents_ = options.integer("documents", 0, Range::between(0, INT32_MAX),
                                 "cut the corpus into this many documents, and learn an embedding of each");
    if (documents_ == 0) {
      if (options.given("document_rows")) options.refuse("document_rows", "needs documents above 0");
      return;
    }
    const int64_t rows = options.integer("document_rows", documents_,
                                         Range::between(static_cast<double>(documents_), INT32_MAX),
                                         "rows of the document table; the extra ones are never read");
    // A normal distribution cut at two deviations, by the inverse of its distribution function.
    const auto truncated_normal = [](const at::Tensor& table, Random& random) {
      const double edge = std::erf(std::numbers::sqrt2);
      table.uniform_(-edge, edge, random.generator()).erfinv_().mul_(kDeviation * std::numbers::sqrt2);
    };
    document_table_ = declare({.name = "transformer.wde.weight",
                               .shape = {rows, gpt_.width},
                               .kind = TensorKind::row_sparse,
                               .role = Role::embedding,
                               .initialise = truncated_normal});
  }

  static at::Tensor linear(Pass& pass, Layer layer, const at::Tensor& x) {
    return at::linear(x, pass.weight(layer.weight), pass.weight(layer.bias));
  }

  [[nodiscard]] at::Tensor norm(Pass& pass, Layer layer, const at::Tensor& x) const {
    return at::layer_norm(x, {gpt_.width}, pass.weight(layer.weight), pass.weight(layer.bias));
  }

  // Causal attention. qkv: [batch, context, 3 × width]
  [[nodiscard]] at::Tensor attend(Pass& pass, const at::Tensor& qkv) const {
    // each: [batch, heads, context, width / heads]
    const std::vector<at::Tensor> parts =
        qkv.unflatten(2, {3, gpt_.heads, -1}).permute({2, 0, 3, 1, 4}).unbind();
    const at::Tensor &query = parts[0], &key = parts[1], &value = parts[2];
    at::Tensor mixed;
    if (dropout_ > 0 && pass.training()) {
      // The fused operator's dropout would draw from the generator that all nodes share.
      const at::Tensor future =
          at::ones({gpt_.context, gpt_.context}, qkv.options().dtype(at::kBool)).triu(1);
      const at::Tensor scores = query.matmul(key.mT()) / std::sqrt(static_cast<double>(query.size(3)));
      mixed = drop(pass, scores.masked_fill(future, -INFINITY).softmax(-1)).matmul(value);
    } else {
      mixed = at::scaled_dot_product_attention(query, key, value, {}, 0, /*is_causal=*/true);
    }
    return mixed.transpose(1, 2).flatten(2);
  }

  [[nodiscard]] at::Tensor drop(Pass& pass, const at::Tensor& x) const {
    return pass.training() ? locogym::dropout(x, dropout_, pass.random()) : x;
  }

  GptArchitecture gpt_;
  double dropout_ = 0;
  int64_t documents_ = 0;
  Slot document_table_;
  std::optional<FusedTransformer> fused_;
};

template <GptSize Preset>
std::unique_ptr<Model> gpt(Options& options, const DataShape& data) {
  return std::make_unique<Gpt>(options, data, Preset);
}

}  // namespace

LOCOGYM_MODEL("gpt-tiny", gpt<GptSize{2, 2, 64, 64}>, "a GPT for trials: 0.12 million parameters on text")
LOCOGYM_MODEL("gpt-small", gpt<GptSize{4, 4, 128, 128}>, "a GPT for CPUs: 0.84 million parameters on text")
LOCOGYM_MODEL("gpt-base", gpt<GptSize{12, 12, 768, 1024}>, "the size of GPT-2")
LOCOGYM_MODEL("gpt-medium", gpt<GptSize{24, 16, 1024, 1024}>, "the size of GPT-2 medium")
LOCOGYM_MODEL("gpt-large", gpt<GptSize{36, 20, 1280, 1024}>, "the size of GPT-2 large")

}  // namespace locogym::models
