// ResNet-18 (He et al., 2016) as it is used on 32×32 images: a 3×3 stem, and no pooling after it. Tensors
// carry torchvision's names.

#include <fmt/format.h>

#include <optional>

#include "models/classifiers/classifier.hpp"

namespace locogym::models {
namespace {

class ResNet18 final : public Classifier {
 public:
  ResNet18(Options& options, const DataShape& data) : Classifier(options, data) {
    int64_t channels = options.integer("width", 64, Range::between(1, 65536),
                                       "channels of the first stage; each of the next three doubles them");
    // The last stage must keep more than one pixel, for BatchNorm to have a variance at batch 1.
    Features features = image_features(data, 9);
    stem_ = declare_convolution({"conv1", "bn1", -1, channels}, features);
    for (int stage = 1; stage <= 4; ++stage, channels *= 2) {
      declare_block(fmt::format("layer{}.0.", stage), channels, stage == 1 ? 1 : 2, features);
      declare_block(fmt::format("layer{}.1.", stage), channels, 1, features);
    }
    head_ = declare_dense("fc", -1, features.channels, data.classes, Role::head);
  }

 private:
  struct Residual {
    NormedConvolution first, second;
    std::optional<NormedConvolution> shortcut{};
  };

  void declare_block(const std::string& name, int64_t channels, int64_t stride, Features& features) {
    const int index = static_cast<int>(blocks_.size());
    Features input = features;
    Residual block{declare_convolution({name + "conv1", name + "bn1", index, channels, 3, stride}, features),
                   declare_convolution({name + "conv2", name + "bn2", index, channels}, features)};
    if (stride > 1)
      block.shortcut = declare_convolution(
          {name + "downsample.0", name + "downsample.1", index, channels, 1, stride}, input);
    blocks_.push_back(block);
  }

  at::Tensor logits(Pass& pass, const at::Tensor& inputs) const override {
    at::Tensor x = apply(pass, stem_, inputs).relu_();
    for (const Residual& block : blocks_) {
      const at::Tensor change = apply(pass, block.second, apply(pass, block.first, x).relu_());
      x = (change + (block.shortcut ? apply(pass, *block.shortcut, x) : x)).relu_();
    }
    return apply(pass, head_, x.mean({2, 3}));
  }

  NormedConvolution stem_;
  std::vector<Residual> blocks_;
  Dense head_;
};

}  // namespace

LOCOGYM_MODEL("resnet18", make<ResNet18>, "ResNet-18 for small images: 11 million parameters")

}  // namespace locogym::models
