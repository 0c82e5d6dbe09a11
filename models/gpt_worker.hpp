#pragma once

#include <span>
#include <vector>

#include "models/gpt_architecture.hpp"
#include "models/kernels/rows.hpp"

namespace locogym::models {

// Some sequences of a batch, and the replica to run them on.
struct GptJob {
  std::span<const float* const> weights;  // by slot
  std::span<float* const> gradients;      // by slot; empty for a forward pass alone
  int64_t sequences = 0;
  const int64_t* inputs = nullptr;  // [sequences, context]
  const int64_t* targets = nullptr;
  const float* addend = nullptr;  // [sequences, width], or null
  float* addend_gradient = nullptr;
  float token_scale = 0;  // the derivative of the objective by one token's loss
};

// One core's activations, and the forward and backward pass over them.
class GptWorker {
 public:
  explicit GptWorker(const GptArchitecture& architecture);

  // Returns the summed loss of the job's tokens.
  double run(GptJob job);

 private:
  using Layer = GptArchitecture::Layer;

  struct Normalised {
    Rows unit, output, inverse_deviation;
  };
  // What a block's backward pass needs of its forward pass.
  struct Saved {
    Normalised attention_norm, mlp_norm;
    Rows qkv, probabilities, mixed, activated, slope;
  };

  Rows allocate(int64_t count, int64_t width);
  [[nodiscard]] Rows used(Rows buffer) const { return buffer.rows(0, job_.sequences * gpt_.context); }

  void forward();
  double head();
  void backward();

  void embed();
  void embed_backward();
  void normalise(Layer layer, Rows branch, const Normalised& saved);
  void normalise_backward(Layer layer, const Normalised& saved);
  void linear(Layer layer, Rows x, Rows y);
  void linear_backward(Layer layer, Rows x, Rows dy, Rows dx, Rows dy_factors = {});
  void attend(const Saved& saved);
  void attend_backward(const Saved& saved);

  const GptArchitecture& gpt_;
  int64_t most_sequences_;
  GptJob job_;
  std::vector<at::Tensor> memory_;
  std::vector<Saved> saved_;
  Normalised final_norm_;
  Rows stream_;  // the residual stream on the way forward, and its gradient on the way back
  Rows branch_;  // a block's output on the way forward, and its input's gradient on the way back
  Rows logits_, d_hidden_, d_qkv_, d_scores_;
};

}  // namespace locogym::models
