#include "models/llama/llama_worker.hpp"

namespace locogym::models {
namespace {

class LlamaWorker final : public TransformerWorker {
 public:
  explicit LlamaWorker(const LlamaArchitecture& llama) : TransformerWorker(llama), llama_(llama) {
    for (size_t i = 0; i < llama.blocks.size(); ++i) {
      saved_.push_back({allocate_normalised(), allocate_normalised(), allocate_attended(),
                        allocate(llama.hidden), allocate(llama.hidden), allocate(llama.hidden)});
    }
    final_norm_ = allocate_normalised();
    d_activated_ = allocate(llama.hidden);
    d_mixed_ = allocate(saved_.front().attention.mixed.width);
    d_qkv_ = allocate(saved_.front().attention.qkv.width);
  }

 private:
  // What a block's backward pass needs of its forward pass.
  struct Saved {
    Normalised attention_norm, mlp_norm;
    Attended attention;
    Rows gate, up, activated;
  };

  Rows forward() override {
    for (size_t i = 0; i < saved_.size(); ++i) {
      const LlamaArchitecture::Block& block = llama_.blocks[i];
      const Saved& saved = saved_[i];
      const Rows qkv = saved.attention.qkv;
      normalise(block.attention_norm, i == 0 ? Rows{} : branch_, saved.attention_norm);
      linear(block.query, saved.attention_norm.output, queries(qkv));
      linear(block.key, saved.attention_norm.output, keys(qkv));
      linear(block.value, saved.attention_norm.output, values(qkv));
      rotate(qkv, 1);
      attend(saved.attention);
      linear(block.attention_out, saved.attention.mixed, branch_);

      normalise(block.mlp_norm, branch_, saved.mlp_norm);
      linear(block.gate, saved.mlp_norm.output, saved.gate);
      linear(block.up, saved.mlp_norm.output, saved.up);
      LOCOGYM_DISPATCH(models, swiglu)(used(saved.gate), saved.up, saved.activated);
      linear(block.down, saved.activated, branch_);
    }
    normalise(llama_.final_norm, branch_, final_norm_);
    return final_norm_.output;
  }

  void backward() override {
    normalise_backward(llama_.final_norm, final_norm_);
    for (size_t i = saved_.size(); i-- > 0;) {
      const LlamaArchitecture::Block& block = llama_.blocks[i];
      const Saved& saved = saved_[i];
      linear_backward(block.down, saved.activated, stream_, d_activated_);
      LOCOGYM_DISPATCH(models, swiglu_backward)(used(saved.gate), saved.up, d_activated_);
      linear_backward(block.gate, saved.mlp_norm.output, saved.gate, branch_);
      linear_backward(block.up, saved.mlp_norm.output, saved.up, branch_, /*adds_to_dx=*/true);
      normalise_backward(block.mlp_norm, saved.mlp_norm);

      const Rows input = saved.attention_norm.output;
      linear_backward(block.attention_out, saved.attention.mixed, stream_, d_mixed_);
      attend_backward(saved.attention, d_mixed_, d_qkv_);
      rotate(d_qkv_, -1);
      linear_backward(block.query, input, queries(d_qkv_), branch_);
      linear_backward(block.key, input, keys(d_qkv_), branch_, /*adds_to_dx=*/true);
      linear_backward(block.value, input, values(d_qkv_), branch_, /*adds_to_dx=*/true);
      normalise_backward(block.attention_norm, saved.attention_norm);
    }
  }

  [[nodiscard]] Rows heads(Rows qkv, int64_t first, int64_t count) const {
    return qkv.columns(first * llama_.head_width, count * llama_.head_width);
  }
  [[nodiscard]] Rows queries(Rows qkv) const { return heads(qkv, 0, llama_.heads); }
  [[nodiscard]] Rows keys(Rows qkv) const { return heads(qkv, llama_.heads, llama_.kv_heads); }
  [[nodiscard]] Rows values(Rows qkv) const {
    return heads(qkv, llama_.heads + llama_.kv_heads, llama_.kv_heads);
  }

  // The queries and the keys.
  void rotate(Rows qkv, float direction) const {
    const int64_t half = llama_.head_width / 2;
    const Rows table{llama_.rotations.data_ptr<float>(), 2 * llama_.context, half, half};
    LOCOGYM_DISPATCH(models, rotate)(used(heads(qkv, 0, llama_.heads + llama_.kv_heads)),
                                     table.rows(0, llama_.context),
                                     table.rows(llama_.context, llama_.context), direction);
  }

  // Adds `branch` to the stream, and normalises the stream into `saved`.
  void normalise(Slot weight, Rows branch, const Normalised& saved) {
    LOCOGYM_DISPATCH(models, add_and_rms_normalise)(used(stream_), branch, job_.weights[weight.index],
                                                    static_cast<float>(llama_.norm_epsilon), saved.unit,
                                                    saved.inverse_deviation.data, saved.output);
  }

  // From the gradient in branch_, adds to the stream's.
  void normalise_backward(Slot weight, const Normalised& saved) {
    LOCOGYM_DISPATCH(models, rms_normalise_backward)(used(branch_), saved.unit, saved.inverse_deviation.data,
                                                     job_.weights[weight.index], stream_,
                                                     job_.gradients[weight.index]);
  }

  const LlamaArchitecture& llama_;
  std::vector<Saved> saved_;
  Normalised final_norm_;
  Rows d_activated_, d_mixed_, d_qkv_;
};

}  // namespace

std::unique_ptr<TransformerWorker> llama_worker(const LlamaArchitecture& llama) {
  return std::make_unique<LlamaWorker>(llama);
}

}  // namespace locogym::models
