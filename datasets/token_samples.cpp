#include "datasets/token_samples.hpp"

#include <ATen/ATen.h>
#include <fmt/format.h>

namespace locogym::datasets {
namespace {

class Windows final : public Samples {
 public:
  Windows(std::string_view text, Split split, const SampleShape& shape)
      : text_(text),
        shape_(shape),
        document_length_(std::ssize(text) / std::max<int64_t>(shape.documents, 1)) {
    const int64_t training_length = document_length_ * 9 / 10;
    split_start_ = split == Split::train ? 0 : training_length;
    const int64_t length = split == Split::train ? training_length : document_length_ - training_length;
    windows_a_document_ = std::max<int64_t>(length - 1, 0) / shape.context;
  }

  [[nodiscard]] int64_t size() const override {
    return windows_a_document_ * std::max<int64_t>(shape_.documents, 1);
  }

  [[nodiscard]] Batch batch(std::span<const int64_t> indices) const override {
    const int64_t count = std::ssize(indices);
    Batch batch{at::empty({count, shape_.context}, at::kLong), at::empty({count, shape_.context}, at::kLong)};
    if (shape_.documents > 0) batch.documents = at::empty({count}, at::kLong);
    for (int64_t row = 0; row < count; ++row) {
      const int64_t document = indices[row] / windows_a_document_;
      const auto* window = reinterpret_cast<const uint8_t*>(text_.data()) + document * document_length_ +
                           split_start_ + indices[row] % windows_a_document_ * shape_.context;
      std::copy_n(window, shape_.context, batch.inputs.data_ptr<int64_t>() + row * shape_.context);
      std::copy_n(window + 1, shape_.context, batch.targets.data_ptr<int64_t>() + row * shape_.context);
      if (shape_.documents > 0) batch.documents.data_ptr<int64_t>()[row] = document;
    }
    return batch;
  }

 private:
  std::string_view text_;
  SampleShape shape_;
  int64_t document_length_;
  int64_t split_start_;
  int64_t windows_a_document_;
};

}  // namespace

std::unique_ptr<Samples> token_samples(std::string_view text, Split split, const SampleShape& shape,
                                       const std::string& source) {
  if (shape.context < 1)
    throw UsageError(fmt::format("{} is text, which this model does not read; choose a GPT", source));
  auto samples = std::make_unique<Windows>(text, split, shape);
  if (samples->size() > 0) return samples;
  throw UsageError(fmt::format(
      "{} is too short: it has {} bytes, and a context of {}{} needs {}, as the last tenth is validation. "
      "Give more text, or lower the model's {}.",
      source, text.size(), shape.context,
      shape.documents > 0 ? fmt::format(" in {} documents", shape.documents) : "",
      (10 * shape.context + 1) * std::max<int64_t>(shape.documents, 1),
      shape.documents > 0 ? "context or documents" : "context"));
}

}  // namespace locogym::datasets
