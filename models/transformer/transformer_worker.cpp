#include "models/transformer/transformer_worker.hpp"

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

// out = scale × scoresᵀ·x, plus what it holds if it `accumulates`
void mix_future(Rows scores, Rows x, float scale, Rows out, bool accumulates) {
  for (int64_t first = 0; first < x.count; first += kCausalBlock) {
    cpu::gemm({std::min(kCausalBlock, x.count - first),
               x.width,
               x.count - first,
               {scores[first] + first, 1, scores.stride},
               {x[first], x.stride},
               out[first],
               out.stride,
               scale,
               accumulates});
  }
}

// One head of one sequence.
struct Head {
  const TransformerShape* shape;
  int64_t sequence, index;

  // Its queries, or its part of the mixed values.
  [[nodiscard]] Rows of(Rows buffer) const { return at(buffer, index); }
  [[nodiscard]] Rows keys(Rows qkv) const { return at(qkv, shape->heads + index / group()); }
  [[nodiscard]] Rows values(Rows qkv) const {
    return at(qkv, shape->heads + shape->kv_heads + index / group());
  }
  [[nodiscard]] Rows square_of(Rows squares) const {
    return squares.rows((sequence * shape->heads + index) * shape->context, shape->context);
  }
  [[nodiscard]] float scale() const { return 1 / std::sqrt(static_cast<float>(shape->head_width)); }
  // How many heads share its keys and values.
  [[nodiscard]] int64_t group() const { return shape->heads / shape->kv_heads; }

  [[nodiscard]] Rows at(Rows buffer, int64_t place) const {
    return buffer.rows(sequence * shape->context, shape->context)
        .columns(place * shape->head_width, shape->head_width);
  }
};

template <class Visit>
void for_each_head(const TransformerShape& shape, int64_t sequences, Visit visit) {
  for (int64_t sequence = 0; sequence < sequences; ++sequence) {
    for (int64_t index = 0; index < shape.heads; ++index) visit(Head{&shape, sequence, index});
  }
}

}  // namespace

TransformerWorker::TransformerWorker(const TransformerShape& shape)
    : shape_(shape), most_sequences_(std::max<int64_t>(1, kRowsAtOnce / shape.context)) {
  stream_ = allocate(shape.width);
  branch_ = allocate(shape.width);
  logits_ = allocate(std::clamp<int64_t>(kMostLogits / shape.vocabulary, 1, stream_.count), shape.vocabulary);
  d_scores_ = allocate(shape.context, shape.context);
}

// Rows start an odd number of cache lines apart, so that a column spreads over all the cache's sets.
Rows TransformerWorker::allocate(int64_t count, int64_t width) {
  const int64_t stride = round_up(width, kCausalBlock) + 16;
  return {memory_.emplace_back(at::zeros({count, stride}, at::kFloat)).data_ptr<float>(), count, width,
          stride};
}

TransformerWorker::Normalised TransformerWorker::allocate_normalised() {
  return {allocate(shape_.width), allocate(shape_.width), allocate(1, stream_.count)};
}

TransformerWorker::Attended TransformerWorker::allocate_attended() {
  return {allocate((shape_.heads + 2 * shape_.kv_heads) * shape_.head_width),
          allocate(stream_.count * shape_.heads, shape_.context), allocate(shape_.heads * shape_.head_width)};
}

double TransformerWorker::run(TransformerJob job) {
  const int64_t width = shape_.width;
  double loss = 0;
  for (int64_t first = 0; first < job.sequences; first += most_sequences_) {
    job_ = job;
    job_.sequences = std::min(most_sequences_, job.sequences - first);
    job_.inputs += first * shape_.context;
    job_.targets += first * shape_.context;
    if (job.addend != nullptr) job_.addend += first * width;
    if (job.addend_gradient != nullptr) job_.addend_gradient += first * width;
    const int64_t rows = used(stream_).count;

    for (int64_t row = 0; row < rows; ++row)
      std::copy_n(job_.weights[shape_.tokens.index] + job_.inputs[row] * width, width, stream_[row]);
    loss += head(used(forward()));
    if (job.gradients.empty()) continue;
    std::fill_n(stream_.data, rows * stream_.stride, 0);
    backward();
    for (int64_t row = 0; row < rows; ++row)
      add_row(job_.gradients[shape_.tokens.index] + job_.inputs[row] * width, stream_[row], width);
  }
  return loss;
}

// The head and its loss, forward and backward together, so that only some rows' logits exist at a time.
double TransformerWorker::head(Rows features) {
  const int64_t width = shape_.width;
  const cpu::MatrixView table{job_.weights[shape_.head.index], width};
  double loss = 0;
  for (int64_t first = 0; first < features.count; first += logits_.count) {
    const Rows logits = logits_.rows(0, std::min(logits_.count, features.count - first));
    const cpu::MatrixView x{features[first], features.stride};
    multiply({logits.count, logits.width, width, x, table.transposed(), logits.data, logits.stride});
    loss += LOCOGYM_DISPATCH(models, cross_entropy)(logits, job_.targets + first, job_.token_scale);
    if (job_.gradients.empty()) continue;
    multiply({logits.count, width, logits.width, logits.view(), table, branch_[first], branch_.stride});
    multiply({logits.width, width, logits.count, logits.view().transposed(), x,
              job_.gradients[shape_.head.index], width, 1, /*accumulate=*/true});
  }
  return loss;
}

void TransformerWorker::linear(Slot weight, Rows x, Rows y, const float* bias) const {
  multiply({.m = used(x).count,
            .n = y.width,
            .k = x.width,
            .a = x.view(),
            .b = {job_.weights[weight.index], 1, x.width},
            .c = y.data,
            .c_stride = y.stride,
            .bias = bias});
}

void TransformerWorker::linear_backward(Slot weight, Rows x, Rows dy, Rows dx, bool adds_to_dx) const {
  const int64_t rows = used(x).count;
  multiply({dy.width, x.width, rows, dy.view().transposed(), x.view(), job_.gradients[weight.index], x.width,
            1, /*accumulate=*/true});
  multiply({rows,
            x.width,
            dy.width,
            dy.view(),
            {job_.weights[weight.index], x.width},
            dx.data,
            dx.stride,
            1,
            adds_to_dx});
}

void TransformerWorker::attend(const Attended& saved) const {
  for_each_head(shape_, job_.sequences, [&](const Head& head) {
    const Rows probabilities = head.square_of(saved.probabilities);
    score_products(head.of(saved.qkv), head.keys(saved.qkv), head.scale(), probabilities);
    LOCOGYM_DISPATCH(models, causal_softmax)(probabilities);
    mix_past(probabilities, head.values(saved.qkv), 1, head.of(saved.mixed));
  });
}

void TransformerWorker::attend_backward(const Attended& saved, Rows d_mixed, Rows d_qkv) const {
  for_each_head(shape_, job_.sequences, [&](const Head& head) {
    const Rows probabilities = head.square_of(saved.probabilities);
    const bool follows_in_group = head.index % head.group() > 0;
    mix_future(probabilities, head.of(d_mixed), 1, head.values(d_qkv), follows_in_group);
    score_products(head.of(d_mixed), head.values(saved.qkv), 1, d_scores_);
    LOCOGYM_DISPATCH(models, causal_softmax_backward)(probabilities, d_scores_);
    mix_past(d_scores_, head.keys(saved.qkv), head.scale(), head.of(d_qkv));
    mix_future(d_scores_, head.of(saved.qkv), head.scale(), head.keys(d_qkv), follows_in_group);
  });
}

}  // namespace locogym::models
