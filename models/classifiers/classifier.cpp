#include "models/classifiers/classifier.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>

namespace locogym::models {
namespace {

std::function<void(const at::Tensor&, Random&)> uniform_for_fan_in(int64_t inputs) {
  const double bound = 1 / std::sqrt(static_cast<double>(inputs));
  return
      [=](const at::Tensor& tensor, Random& random) { tensor.uniform_(-bound, bound, random.generator()); };
}

void fill_with_ones(const at::Tensor& tensor, Random& /*random*/) { tensor.fill_(1); }

}  // namespace

Classifier::Classifier(Options& options, const DataShape& data)
    : most_shift_(options.integer("shift", 0, Range::between(0, 1024),
                                  "in training, move each image by up to this many pixels")),
      flips_(options.flag("flip", false, "in training, mirror half of the images")) {
  if (data.classes < 1) {
    throw UsageError(
        "this model classifies labelled inputs, and the data has no classes; give it images, such as --data "
        "fashion-mnist");
  }
  if ((most_shift_ > 0 || flips_) && data.input.size() != 3)
    options.refuse(flips_ ? "flip" : "shift", "needs images");
}

Classifier::Features Classifier::image_features(const DataShape& data, int64_t least_side) {
  if (data.input.size() != 3 || std::min(data.input[1], data.input[2]) < least_side) {
    throw UsageError(
        fmt::format("this model reads images of [channels, {0} or more, {0} or more], and the inputs are "
                    "[{1}]; choose mlp",
                    least_side, fmt::join(data.input, ", ")));
  }
  return {data.input[0], data.input[1], data.input[2]};
}

Classifier::Dense Classifier::declare_dense(const std::string& name, int block, int64_t inputs,
                                            int64_t outputs, Role role) {
  multiplications_ += static_cast<double>(inputs) * static_cast<double>(outputs);
  const auto initialise = uniform_for_fan_in(inputs);
  return {declare({.name = name + ".weight",
                   .shape = {outputs, inputs},
                   .role = role,
                   .block = block,
                   .initialise = initialise}),
          declare({.name = name + ".bias", .shape = {outputs}, .block = block, .initialise = initialise})};
}

Classifier::NormedConvolution Classifier::declare_convolution(const ConvolutionSpec& spec,
                                                              Features& features) {
  const int64_t inputs = features.channels;
  const int64_t fan_in = inputs * spec.side * spec.side;
  features = {spec.channels, (features.height - 1) / spec.stride + 1, (features.width - 1) / spec.stride + 1};
  multiplications_ +=
      static_cast<double>(fan_in) * static_cast<double>(features.channels * features.height * features.width);
  const auto of_norm = [&](const char* name, TensorKind kind, bool starts_at_one) {
    TensorSpec tensor{
        .name = spec.norm_name + name, .shape = {spec.channels}, .kind = kind, .block = spec.block};
    if (kind == TensorKind::counter) tensor.shape.clear();
    if (starts_at_one) tensor.initialise = fill_with_ones;
    return declare(std::move(tensor));
  };
  return {.kernel = declare({.name = spec.name + ".weight",
                             .shape = {spec.channels, inputs, spec.side, spec.side},
                             .role = Role::hidden,
                             .block = spec.block,
                             .initialise = uniform_for_fan_in(fan_in)}),
          .scale = of_norm(".weight", TensorKind::parameter, true),
          .shift = of_norm(".bias", TensorKind::parameter, false),
          .mean = of_norm(".running_mean", TensorKind::buffer, false),
          .variance = of_norm(".running_var", TensorKind::buffer, true),
          .batches = of_norm(".num_batches_tracked", TensorKind::counter, false),
          .stride = spec.stride};
}

at::Tensor Classifier::apply(Pass& pass, const Dense& layer, const at::Tensor& x) {
  return at::linear(x, pass.weight(layer.weight), pass.weight(layer.bias));
}

at::Tensor Classifier::apply(Pass& pass, const NormedConvolution& layer, const at::Tensor& x) {
  constexpr double kMomentum = 0.1;
  constexpr double kEpsilon = 1e-5;
  const at::Tensor& kernel = pass.weight(layer.kernel);
  // A 1×1 kernel's stride is applied beforehand: with few channels, oneDNN's backward pass for it writes out
  // of bounds on AVX2.
  const int64_t skip = kernel.size(-1) == 1 ? layer.stride : 1;
  const at::Tensor pixels = skip == 1 ? x : x.slice(2, 0, {}, skip).slice(3, 0, {}, skip);
  // With the channels innermost, BatchNorm and pooling are vectorised on a CPU.
  const at::Tensor mixed = at::conv2d(pixels.to(at::MemoryFormat::ChannelsLast), kernel, {},
                                      layer.stride / skip, kernel.size(-1) / 2)
                               .contiguous(at::MemoryFormat::ChannelsLast);
  if (pass.training()) pass.weight(layer.batches).add_(1);
  return at::batch_norm(mixed, pass.weight(layer.scale), pass.weight(layer.shift), pass.weight(layer.mean),
                        pass.weight(layer.variance), pass.training(), kMomentum, kEpsilon,
                        /*cudnn_enabled=*/true);
}

// What moves in from beyond the edge is 0, the mean of standardised pixels.
at::Tensor Classifier::augmented(const at::Tensor& images, Random& random) const {
  const at::Tensor padded = at::constant_pad_nd(images, {most_shift_, most_shift_, most_shift_, most_shift_});
  std::vector<at::Tensor> moved;
  for (const at::Tensor& image : padded.unbind()) {
    const int64_t top = random.below(2 * most_shift_ + 1);
    const int64_t left = random.below(2 * most_shift_ + 1);
    moved.push_back(image.narrow(1, top, images.size(2)).narrow(2, left, images.size(3)));
    if (flips_ && random.below(2) == 1) moved.back() = moved.back().flip(2);
  }
  return at::stack(moved);
}

Score Classifier::forward(Pass& pass) const {
  const Batch& batch = pass.batch();
  const bool augments = pass.training() && (most_shift_ > 0 || flips_);
  const at::Tensor scores = logits(pass, augments ? augmented(batch.inputs, pass.random()) : batch.inputs);
  const at::Tensor loss = at::cross_entropy_loss(scores, batch.targets);
  if (pass.training()) return {loss};
  return {loss, scores.argmax(1).eq(batch.targets).to(at::kDouble).mean()};
}

}  // namespace locogym::models
