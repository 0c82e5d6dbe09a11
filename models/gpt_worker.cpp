#include "models/gpt_worker.hpp"

#include <algorithm>
#include <cmath>

namespace locogym::models {
namespace {

// Enough rows to pay for packing the weights, and few enough for a layer to stay in the L2 cache.
constexpr int64_t kRowsAtOnce = 256;
constexpr int64_t kMostLogits = int64_t{1} << 22U;

int64_t round_up(int64_t value, int64_t multiple) { return (value + multiple - 1) / multiple * multiple; }

// The three products of causal attention, each skipping the blocks above the diagonal.

// scores = scale × a·bᵀ
void score_products(Rows a, Rows b, float scale, Rows scores) {
  for (int64_t first = 0; first < a.count; first += kCausalBlock) {
    cpu::gemm({a.count - first,
               std::min(kCausalBlock, a.count - first),
               a.width,
               {a[first], a.stride},
               {b[first], 1, b.stride},
               scores[first] + first,
               scores.stride,
               scale});
  }
}

// out = scale × scores·x
void mix_past(Rows scores, Rows x, float scale, Rows out) {
  for (int64_t first = 0; first < x.count; first += kCausalBlock) {
    const int64_t end = std::min(first + kCausalBlock, x.count);
    cpu::gemm(
        {end - first, x.width, end, {scores[first], scores.stride}, x.view(), out[first], out.stride, scale});
  }
}

// out = scale × scoresᵀ·x
void mix_future(Rows scores, Rows x, float scale, Rows out) {
  for (int64_t first = 0; first < x.count; first += kCausalBlock) {
    cpu::gemm({std::min(kCausalBlock, x.count - first),
               x.width,
               x.count - first,
               {scores[first] + first, 1, scores.stride},
               {x[first], x.stride},
               out[first],
               out.stride,
               scale});
  }
}

// One head of one sequence.
struct Head {
  int64_t sequence, index, heads, context, width;

  // `part` picks queries, keys or values.
  [[nodiscard]] Rows of(Rows buffer, int64_t part = 0) const {
    return buffer.rows(sequence * context, context).columns((part * heads + index) * width, width);
  }
  [[nodiscard]] Rows square_of(Rows squares) const {
    return squares.rows((sequence * heads + index) * context, context);
  }
  [[nodiscard]] float scale() const { return 1 / std::sqrt(static_cast<float>(width)); }
};

template <class Visit>
void for_each_head(const GptArchitecture& gpt, int64_t sequences, Visit visit) {
  for (int64_t sequence = 0; sequence < sequences; ++sequence) {
    for (int64_t index = 0; index < gpt.heads; ++index) {
      visit(Head{sequence, index, gpt.heads, gpt.context, gpt.width / gpt.heads});
    }
  }
}

void add_row(float* __restrict sum, const float* __restrict addend, int64_t width) {
  for (int64_t i = 0; i < width; ++i) sum[i] += addend[i];
}

}  // namespace

GptWorker::GptWorker(const GptArchitecture& architecture)
    : gpt_(architecture), most_sequences_(std::max<int64_t>(1, kRowsAtOnce / gpt_.context)) {
  const int64_t rows = most_sequences_ * gpt_.context;
  const int64_t width = gpt_.width;
  const auto normalised = [&] {
    return Normalised{allocate(rows, width), allocate(rows, width), allocate(1, rows)};
  };
  for (size_t i = 0; i < gpt_.blocks.size(); ++i) {
    saved_.push_back({normalised(), normalised(), allocate(rows, 3 * width),
                      allocate(rows * gpt_.heads, gpt_.context), allocate(rows, width),
                      allocate(rows, 4 * width), allocate(rows, 4 * width)});
  }
  final_norm_ = normalised();
  stream_ = allocate(rows, width);
  branch_ = allocate(rows, width);
  logits_ = allocate(std::clamp<int64_t>(kMostLogits / gpt_.vocabulary, 1, rows), gpt_.vocabulary);
  d_hidden_ = allocate(rows, 4 * width);
  d_qkv_ = d_hidden_.columns(0, 3 * width);
  d_scores_ = allocate(gpt_.context, gpt_.context);
}

// Rows start an odd number of cache lines apart, so that a column spreads over all the cache's sets.
Rows GptWorker::allocate(int64_t count, int64_t width) {
  const int64_t stride = round_up(width, kCausalBlock) + 16;
  return {memory_.emplace_back(at::zeros({count, stride}, at::kFloat)).data_ptr<float>(), count, width,
          stride};
}

double GptWorker::run(GptJob job) {
  double loss = 0;
  for (int64_t first = 0; first < job.sequences; first += most_sequences_) {
    job_ = job;
    job_.sequences = std::min(most_sequences_, job.sequences - first);
    job_.inputs += first * gpt_.context;
    job_.targets += first * gpt_.context;
    if (job.addend != nullptr) job_.addend += first * gpt_.width;
    if (job.addend_gradient != nullptr) job_.addend_gradient += first * gpt_.width;
    forward();
    loss += head();
    if (!job.gradients.empty()) backward();
  }
  return loss;
}

void GptWorker::forward() {
  embed();
  for (size_t i = 0; i < saved_.size(); ++i) {
    const GptArchitecture::Block& block = gpt_.blocks[i];
    const Saved& saved = saved_[i];
    normalise(block.attention_norm, i == 0 ? Rows{} : branch_, saved.attention_norm);
    linear(block.qkv, saved.attention_norm.output, saved.qkv);
    attend(saved);
    linear(block.attention_out, saved.mixed, branch_);
    normalise(block.mlp_norm, branch_, saved.mlp_norm);
    linear(block.mlp_in, saved.mlp_norm.output, saved.activated);
    LOCOGYM_DISPATCH(models, gelu)(used(saved.activated), saved.slope, gpt_.tanh_gelu);
    linear(block.mlp_out, saved.activated, branch_);
  }
  normalise(gpt_.final_norm, branch_, final_norm_);
}

// The head and its loss, forward and backward together, so that only some rows' logits exist at a time.
double GptWorker::head() {
  const Rows features = used(final_norm_.output);
  const cpu::MatrixView table{job_.weights[gpt_.tokens.index], gpt_.width};
  double loss = 0;
  for (int64_t first = 0; first < features.count; first += logits_.count) {
    const Rows logits = logits_.rows(0, std::min(logits_.count, features.count - first));
    const cpu::MatrixView x{features[first], features.stride};
    cpu::gemm({logits.count, logits.width, gpt_.width, x, table.transposed(), logits.data, logits.stride});
    loss += LOCOGYM_DISPATCH(models, cross_entropy)(logits, job_.targets + first, job_.token_scale);
    if (job_.gradients.empty()) continue;
    cpu::gemm({logits.count, gpt_.width, logits.width, logits.view(), table, branch_[first], branch_.stride});
    cpu::gemm({logits.width, gpt_.width, logits.count, logits.view().transposed(), x,
               job_.gradients[gpt_.tokens.index], gpt_.width, 1, /*accumulate=*/true});
  }
  return loss;
}

void GptWorker::backward() {
  std::fill_n(stream_.data, used(stream_).count * stream_.stride, 0);
  normalise_backward(gpt_.final_norm, final_norm_);
  for (size_t i = saved_.size(); i-- > 0;) {
    const GptArchitecture::Block& block = gpt_.blocks[i];
    const Saved& saved = saved_[i];
    linear_backward(block.mlp_out, saved.activated, stream_, d_hidden_);
    linear_backward(block.mlp_in, saved.mlp_norm.output, d_hidden_, branch_, saved.slope);
    normalise_backward(block.mlp_norm, saved.mlp_norm);
    linear_backward(block.attention_out, saved.mixed, stream_, branch_);
    attend_backward(saved);
    linear_backward(block.qkv, saved.attention_norm.output, d_qkv_, branch_);
    normalise_backward(block.attention_norm, saved.attention_norm);
  }
  embed_backward();
}

void GptWorker::embed() {
  const int64_t width = gpt_.width;
  for (int64_t row = 0; row < used(stream_).count; ++row) {
    std::copy_n(job_.weights[gpt_.tokens.index] + job_.inputs[row] * width, width, stream_[row]);
    add_row(stream_[row], job_.weights[gpt_.positions.index] + row % gpt_.context * width, width);
    if (job_.addend != nullptr) add_row(stream_[row], job_.addend + row / gpt_.context * width, width);
  }
}

void GptWorker::embed_backward() {
  const int64_t width = gpt_.width;
  for (int64_t row = 0; row < used(stream_).count; ++row) {
    add_row(job_.gradients[gpt_.tokens.index] + job_.inputs[row] * width, stream_[row], width);
    add_row(job_.gradients[gpt_.positions.index] + row % gpt_.context * width, stream_[row], width);
    if (job_.addend != nullptr)
      add_row(job_.addend_gradient + row / gpt_.context * width, stream_[row], width);
  }
}

// Adds `branch` to the stream, and normalises the stream into `saved`.
void GptWorker::normalise(Layer layer, Rows branch, const Normalised& saved) {
  LOCOGYM_DISPATCH(models, add_and_normalise)(used(stream_), branch, job_.weights[layer.weight.index],
                                              job_.weights[layer.bias.index], saved.unit,
                                              saved.inverse_deviation.data, saved.output);
}

// From the gradient in branch_, adds to the stream's.
void GptWorker::normalise_backward(Layer layer, const Normalised& saved) {
  LOCOGYM_DISPATCH(models, normalise_backward)(
      used(branch_), saved.unit, saved.inverse_deviation.data, job_.weights[layer.weight.index], stream_,
      job_.gradients[layer.weight.index], job_.gradients[layer.bias.index]);
}

void GptWorker::linear(Layer layer, Rows x, Rows y) {
  cpu::gemm({.m = used(x).count,
             .n = y.width,
             .k = x.width,
             .a = x.view(),
             .b = {job_.weights[layer.weight.index], 1, x.width},
             .c = y.data,
             .c_stride = y.stride,
             .bias = job_.weights[layer.bias.index]});
}

// `dy_factors` is the slope of the activation that followed the layer, if one did.
void GptWorker::linear_backward(Layer layer, Rows x, Rows dy, Rows dx, Rows dy_factors) {
  const int64_t rows = used(x).count;
  LOCOGYM_DISPATCH(models, add_column_sums)(used(dy), dy_factors, job_.gradients[layer.bias.index]);
  cpu::gemm({dy.width, x.width, rows, dy.view().transposed(), x.view(), job_.gradients[layer.weight.index],
             x.width, 1,
             /*accumulate=*/true});
  cpu::gemm(
      {rows, x.width, dy.width, dy.view(), {job_.weights[layer.weight.index], x.width}, dx.data, dx.stride});
}

void GptWorker::attend(const Saved& saved) {
  for_each_head(gpt_, job_.sequences, [&](const Head& head) {
    const Rows probabilities = head.square_of(saved.probabilities);
    score_products(head.of(saved.qkv, 0), head.of(saved.qkv, 1), head.scale(), probabilities);
    LOCOGYM_DISPATCH(models, causal_softmax)(probabilities);
    mix_past(probabilities, head.of(saved.qkv, 2), 1, head.of(saved.mixed));
  });
}

// From the gradient of the mixed values, in branch_, to d_qkv_.
void GptWorker::attend_backward(const Saved& saved) {
  for_each_head(gpt_, job_.sequences, [&](const Head& head) {
    const Rows probabilities = head.square_of(saved.probabilities);
    mix_future(probabilities, head.of(branch_), 1, head.of(d_qkv_, 2));
    score_products(head.of(branch_), head.of(saved.qkv, 2), 1, d_scores_);
    LOCOGYM_DISPATCH(models, causal_softmax_backward)(probabilities, d_scores_);
    mix_past(d_scores_, head.of(saved.qkv, 1), head.scale(), head.of(d_qkv_, 0));
    mix_future(d_scores_, head.of(saved.qkv, 0), head.scale(), head.of(d_qkv_, 1));
  });
}

}  // namespace locogym::models
