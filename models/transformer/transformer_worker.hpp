#pragma once

#include <span>
#include <vector>

#include "models/kernels/rows.hpp"
#include "models/transformer/transformer_shape.hpp"

namespace locogym::models {

// Some sequences of a batch, and the replica to run them on.
struct TransformerJob {
  std::span<const float* const> weights;  // by slot
  std::span<float* const> gradients;      // by slot; empty for a forward pass alone
  int64_t sequences = 0;
  const int64_t* inputs = nullptr;  // [sequences, context]
  const int64_t* targets = nullptr;
  const float* addend = nullptr;  // [sequences, width], or null
  float* addend_gradient = nullptr;
  float token_scale = 0;  // the derivative of the objective by one token's loss
  bool is_bf16 = false;   // in the products with weights; attention and all else stay fp32
};

// One core's activations, and the layers that work on them. A family of models adds the order of the layers.
class TransformerWorker {
 public:
  explicit TransformerWorker(const TransformerShape& shape);
  virtual ~TransformerWorker() = default;

  // Returns the summed loss of the job's tokens.
  double run(TransformerJob job);

 protected:
  struct Normalised {
    Rows unit, output, inverse_deviation;
  };
  // What attention's backward pass needs. `qkv` has each token's queries, keys and values side by side.
  struct Attended {
    Rows qkv, probabilities, mixed;
  };

  // From the tokens' embeddings in stream_. Returns the head's input.
  virtual Rows forward() = 0;
  // From that input's gradient in branch_, to the embeddings' in stream_, which starts as zeros.
  virtual void backward() = 0;

  // Room for that many values of each token.
  Rows allocate(int64_t width) { return allocate(most_sequences_ * shape_.context, width); }
  Normalised allocate_normalised();
  Attended allocate_attended();
  [[nodiscard]] Rows used(Rows buffer) const { return buffer.rows(0, job_.sequences * shape_.context); }

  // y = x·weightᵀ, plus `bias` if there is one.
  void linear(Slot weight, Rows x, Rows y, const float* bias = nullptr) const;
  // Adds to the weight's gradient. It sets dx, or adds to it.
  void linear_backward(Slot weight, Rows x, Rows dy, Rows dx, bool adds_to_dx = false) const;
  void attend(const Attended& saved) const;
  void attend_backward(const Attended& saved, Rows d_mixed, Rows d_qkv) const;

  static void add_row(float* __restrict sum, const float* __restrict addend, int64_t width) {
    for (int64_t i = 0; i < width; ++i) sum[i] += addend[i];
  }

  TransformerJob job_;
  Rows stream_;  // the residual stream on the way forward, and its gradient on the way back
  Rows branch_;  // a block's output on the way forward, and its input's gradient on the way back

 private:
  Rows allocate(int64_t count, int64_t width);
  void multiply(const cpu::Gemm& product) const {
    job_.is_bf16 ? cpu::gemm_bf16(product) : cpu::gemm(product);
  }
  double head(Rows features);

  TransformerShape shape_;
  int64_t most_sequences_;
  std::vector<at::Tensor> memory_;
  Rows logits_, d_scores_;
};

}  // namespace locogym::models
