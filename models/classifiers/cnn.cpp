// Two stages of 3×3 convolution, BatchNorm, ReLU and 2×2 max pooling, and a linear head.

#include <fmt/format.h>

#include "models/classifiers/classifier.hpp"

namespace locogym::models {
namespace {

class Cnn final : public Classifier {
 public:
  Cnn(Options& options, const DataShape& data) : Classifier(options, data) {
    const int64_t width = options.integer("width", 16, Range::between(1, 65536),
                                          "channels of the first stage; the second has twice as many");
    Features features = image_features(data, 4);
    for (int i = 0; i < std::ssize(stages_); ++i) {
      stages_[i] = declare_convolution(
          {fmt::format("conv{}", i + 1), fmt::format("bn{}", i + 1), i, width * (i + 1)}, features);
      features.height /= 2;
      features.width /= 2;
    }
    head_ = declare_dense("fc", -1, features.channels * features.height * features.width, data.classes,
                          Role::head);
  }

 private:
  at::Tensor logits(Pass& pass, const at::Tensor& inputs) const override {
    at::Tensor x = inputs;
    // Pooling first gives the same result, and ReLU a quarter of the work.
    for (const NormedConvolution& stage : stages_) x = at::max_pool2d(apply(pass, stage, x), 2).relu();
    return apply(pass, head_, x.flatten(1));
  }

  std::array<NormedConvolution, 2> stages_;
  Dense head_;
};

}  // namespace

LOCOGYM_MODEL("cnn", make<Cnn>, "a small CNN with BatchNorm: 0.02 million parameters on MNIST")

}  // namespace locogym::models
