#include "datasets/image_dataset.hpp"

#include <ATen/ATen.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>

#include "locogym/hash.hpp"

namespace locogym::datasets {
namespace {

// What each value of a pixel becomes.
using Levels = std::array<float, 256>;

std::span<const uint8_t> plane_of(const Images& images, int64_t image, int64_t channel) {
  const int64_t area = images.shape[1] * images.shape[2];
  return {
      reinterpret_cast<const uint8_t*>(images.pixels.data()) + image * images.image_bytes() + channel * area,
      static_cast<size_t>(area)};
}

Levels standardising_levels(const Images& images, int64_t channel) {
  uint64_t sum = 0;
  uint64_t squares = 0;
  for (int64_t image = 0; image < std::ssize(images.labels); ++image) {
    for (const uint64_t pixel : plane_of(images, image, channel)) {
      sum += pixel;
      squares += pixel * pixel;
    }
  }
  const auto count = static_cast<double>(images.pixels.size()) / static_cast<double>(images.shape[0]);
  const double mean = static_cast<double>(sum) / count;
  const double variance = static_cast<double>(squares) / count - mean * mean;
  const double deviation = variance > 0 ? std::sqrt(variance) : 1;
  Levels levels{};
  for (int pixel = 0; pixel < std::ssize(levels); ++pixel)
    levels[pixel] = static_cast<float>((pixel - mean) / deviation);
  return levels;
}

class ImageSamples final : public Samples {
 public:
  ImageSamples(const Images& images, const std::vector<Levels>& levels) : images_(images), levels_(levels) {}

  [[nodiscard]] int64_t size() const override { return std::ssize(images_.labels); }

  [[nodiscard]] Batch batch(std::span<const int64_t> indices) const override {
    const auto [channels, height, width] = images_.shape;
    Batch batch{at::empty({std::ssize(indices), channels, height, width}, at::kFloat),
                at::empty({std::ssize(indices)}, at::kLong)};
    auto* input = batch.inputs.data_ptr<float>();
    auto* target = batch.targets.data_ptr<int64_t>();
    for (const int64_t image : indices) {
      *target++ = static_cast<uint8_t>(images_.labels.at(image));
      for (int64_t channel = 0; channel < channels; ++channel) {
        for (const uint8_t pixel : plane_of(images_, image, channel)) *input++ = levels_[channel][pixel];
      }
    }
    return batch;
  }

 private:
  const Images& images_;
  const std::vector<Levels>& levels_;
};

class ImageDataset final : public Dataset {
 public:
  ImageDataset(ImageSplits images, std::string source)
      : images_(std::move(images)), source_(std::move(source)) {
    for (int64_t channel = 0; channel < images_.training.shape[0]; ++channel)
      levels_.push_back(standardising_levels(images_.training, channel));
    for (const uint8_t label : images_.training.labels + images_.validation.labels)
      classes_ = std::max<int64_t>(classes_, label + 1);
  }

  [[nodiscard]] DataShape shape() const override {
    return {.classes = classes_, .input = {images_.training.shape.begin(), images_.training.shape.end()}};
  }

  [[nodiscard]] std::string content_hash() const override {
    Sha256 hash;
    for (const Images* split : {&images_.training, &images_.validation})
      hash.add(fmt::format("{} {}\n", split->labels.size(), fmt::join(split->shape, " ")))
          .add(split->labels)
          .add(split->pixels);
    return hash.hex();
  }

  [[nodiscard]] std::unique_ptr<Samples> samples(Split split, const SampleShape& shape) const override {
    if (shape.context > 0)
      throw UsageError(source_ + " is images, and this model reads tokens; choose mlp, cnn or resnet18");
    return std::make_unique<ImageSamples>(split == Split::train ? images_.training : images_.validation,
                                          levels_);
  }

 private:
  ImageSplits images_;
  std::string source_;
  std::vector<Levels> levels_;  // for each channel
  int64_t classes_ = 0;
};

}  // namespace

std::unique_ptr<Dataset> image_dataset(ImageSplits images, std::string source) {
  return std::make_unique<ImageDataset>(std::move(images), std::move(source));
}

}  // namespace locogym::datasets
