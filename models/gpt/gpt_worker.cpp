#include "models/gpt/gpt_worker.hpp"

namespace locogym::models {
namespace {

class GptWorker final : public TransformerWorker {
 public:
  explicit GptWorker(const GptArchitecture& gpt) : TransformerWorker(gpt), gpt_(gpt) {
    for (size_t i = 0; i < gpt.blocks.size(); ++i) {
      saved_.push_back({allocate_normalised(), allocate_normalised(), allocate_attended(),
                        allocate(4 * gpt.width), allocate(4 * gpt.width)});
    }
    final_norm_ = allocate_normalised();
    d_hidden_ = allocate(4 * gpt.width);
    d_qkv_ = d_hidden_.columns(0, 3 * gpt.width);
  }

 private:
  using Layer = GptArchitecture::Layer;

  // What a block's backward pass needs of its forward pass.
  struct Saved {
    Normalised attention_norm, mlp_norm;
    Attended attention;
    Rows activated, slope;
  };

  Rows forward() override {
    add_positions();
    for (size_t i = 0; i < saved_.size(); ++i) {
      const GptArchitecture::Block& block = gpt_.blocks[i];
      const Saved& saved = saved_[i];
      normalise(block.attention_norm, i == 0 ? Rows{} : branch_, saved.attention_norm);
      affine(block.qkv, saved.attention_norm.output, saved.attention.qkv);
      attend(saved.attention);
      affine(block.attention_out, saved.attention.mixed, branch_);
      normalise(block.mlp_norm, branch_, saved.mlp_norm);
      affine(block.mlp_in, saved.mlp_norm.output, saved.activated);
      LOCOGYM_DISPATCH(models, gelu)(used(saved.activated), saved.slope, gpt_.tanh_gelu);
      affine(block.mlp_out, saved.activated, branch_);
    }
    normalise(gpt_.final_norm, branch_, final_norm_);
    return final_norm_.output;
  }

  void backward() override {
    normalise_backward(gpt_.final_norm, final_norm_);
    for (size_t i = saved_.size(); i-- > 0;) {
      const GptArchitecture::Block& block = gpt_.blocks[i];
      const Saved& saved = saved_[i];
      affine_backward(block.mlp_out, saved.activated, stream_, d_hidden_);
      affine_backward(block.mlp_in, saved.mlp_norm.output, d_hidden_, branch_, saved.slope);
      normalise_backward(block.mlp_norm, saved.mlp_norm);
      affine_backward(block.attention_out, saved.attention.mixed, stream_, branch_);
      attend_backward(saved.attention, branch_, d_qkv_);
      affine_backward(block.qkv, saved.attention_norm.output, d_qkv_, branch_);
      normalise_backward(block.attention_norm, saved.attention_norm);
    }
    add_positions_backward();
  }

  void add_positions() {
    const int64_t width = gpt_.width;
    for (int64_t row = 0; row < used(stream_).count; ++row) {
      add_row(stream_[row], job_.weights[gpt_.positions.index] + row % gpt_.context * width, width);
      if (job_.addend != nullptr) add_row(stream_[row], job_.addend + row / gpt_.context * width, width);
    }
  }

  void add_positions_backward() {
    const int64_t width = gpt_.width;
    for (int64_t row = 0; row < used(stream_).count; ++row) {
      add_row(job_.gradients[gpt_.positions.index] + row % gpt_.context * width, stream_[row], width);
      if (job_.addend != nullptr)
        add_row(job_.addend_gradient + row / gpt_.context * width, stream_[row], width);
    }
  }

  // Adds `branch` to the stream, and normalises the stream into `saved`.
  void normalise(Layer layer, Rows branch, const Normalised& saved) {
    LOCOGYM_DISPATCH(models, add_and_normalise)(used(stream_), branch, job_.weights[layer.weight.index],
                                                job_.weights[layer.bias.index], saved.unit,
                                                saved.inverse_deviation.data, saved.output);
  }

  // From the gradient in branch_, adds to the stream's.
  void normalise_backward(Layer layer, const Normalised& saved) {
    LOCOGYM_DISPATCH(models, normalise_backward)(
        used(branch_), saved.unit, saved.inverse_deviation.data, job_.weights[layer.weight.index], stream_,
        job_.gradients[layer.weight.index], job_.gradients[layer.bias.index]);
  }

  void affine(Layer layer, Rows x, Rows y) { linear(layer.weight, x, y, job_.weights[layer.bias.index]); }

  // `dy_factors` is the slope of the activation that followed the layer, if one did.
  void affine_backward(Layer layer, Rows x, Rows dy, Rows dx, Rows dy_factors = {}) {
    LOCOGYM_DISPATCH(models, add_column_sums)(used(dy), dy_factors, job_.gradients[layer.bias.index]);
    linear_backward(layer.weight, x, dy, dx);
  }

  const GptArchitecture& gpt_;
  std::vector<Saved> saved_;
  Normalised final_norm_;
  Rows d_hidden_, d_qkv_;
};

}  // namespace

std::unique_ptr<TransformerWorker> gpt_worker(const GptArchitecture& gpt) {
  return std::make_unique<GptWorker>(gpt);
}

}  // namespace locogym::models
