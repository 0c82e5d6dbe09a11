#include "datasets/token_dataset.hpp"

#include <ATen/ATen.h>
#include <fmt/format.h>

#include "datasets/reading/listing.hpp"
#include "locogym/random.hpp"

namespace locogym::datasets {
namespace {

// The same part of each of a stream's equal documents. A stream that is not cut is one document.
struct Region {
  const TokenStream* stream;
  int64_t document_length;
  int64_t start;
  int64_t length;
};

class Windows final : public Samples {
 public:
  Windows(const Region& region, const SampleShape& shape, int64_t vocabulary, at::Tensor labels)
      : region_(region),
        shape_(shape),
        vocabulary_(vocabulary),
        labels_(std::move(labels)),
        windows_a_document_(std::max<int64_t>(region.length - 1, 0) / shape.context) {}

  [[nodiscard]] int64_t size() const override {
    return windows_a_document_ * std::max<int64_t>(shape_.documents, 1);
  }

  [[nodiscard]] Batch batch(std::span<const int64_t> indices) const override {
    const int64_t count = std::ssize(indices);
    const int64_t context = shape_.context;
    Batch batch{at::empty({count, context}, at::kLong), at::empty({count, context}, at::kLong)};
    if (shape_.documents > 0) batch.documents = at::empty({count}, at::kLong);
    std::vector<int64_t> window(context + 1);
    for (int64_t row = 0; row < count; ++row) {
      const int64_t document = indices[row] / windows_a_document_;
      region_.stream->read(
          document * region_.document_length + region_.start + indices[row] % windows_a_document_ * context,
          window, vocabulary_);
      if (labels_.defined()) {
        const auto* label = labels_.const_data_ptr<int64_t>();
        for (int64_t& token : window) token = label[token];
      }
      std::copy_n(window.begin(), context, batch.inputs.data_ptr<int64_t>() + row * context);
      std::copy_n(window.begin() + 1, context, batch.targets.data_ptr<int64_t>() + row * context);
      if (shape_.documents > 0) batch.documents.data_ptr<int64_t>()[row] = document;
    }
    return batch;
  }

 private:
  Region region_;
  SampleShape shape_;
  int64_t vocabulary_;
  at::Tensor labels_;
  int64_t windows_a_document_;
};

class TokenDataset final : public Dataset {
 public:
  TokenDataset(TokenCorpus corpus, std::optional<uint64_t> permutation_seed) : corpus_(std::move(corpus)) {
    if (permutation_seed) labels_ = Random({*permutation_seed}).permutation(corpus_.vocabulary);
  }

  [[nodiscard]] DataShape shape() const override { return {.vocabulary = corpus_.vocabulary}; }
  [[nodiscard]] std::string content_hash() const override { return corpus_.hash; }

  [[nodiscard]] std::unique_ptr<Samples> samples(Split split, const SampleShape& shape) const override {
    if (shape.context < 1)
      throw UsageError(
          fmt::format("{} is text or tokens, which this model does not read; choose a GPT", corpus_.source));
    const Region region = corpus_.validation ? whole_stream(split, shape) : part_of_documents(split, shape);
    return std::make_unique<Windows>(region, shape, corpus_.vocabulary, labels_);
  }

 private:
  [[nodiscard]] Region whole_stream(Split split, const SampleShape& shape) const {
    if (shape.documents > 0) {
      throw UsageError(fmt::format(
          "{} has validation files, but a model with documents is scored on the last tenth of each document. "
          "Give only the training files, with a glob.",
          corpus_.source));
    }
    const TokenStream& stream = split == Split::train ? corpus_.training : *corpus_.validation;
    if (stream.size() > shape.context) return {&stream, stream.size(), 0, stream.size()};
    throw UsageError(
        fmt::format("{} is too short: it has {} {} for {}, and a context of {} needs {}. Give more, or lower "
                    "the model's context.",
                    corpus_.source, stream.size(), corpus_.unit,
                    split == Split::train ? "training" : "validation", shape.context, shape.context + 1));
  }

  [[nodiscard]] Region part_of_documents(Split split, const SampleShape& shape) const {
    const int64_t documents = std::max<int64_t>(shape.documents, 1);
    const int64_t length = corpus_.training.size() / documents;
    const int64_t training = start_of_last_tenth(length);
    const Region region = split == Split::train
                              ? Region{&corpus_.training, length, 0, training}
                              : Region{&corpus_.training, length, training, length - training};
    if (region.length > shape.context) return region;
    throw UsageError(fmt::format(
        "{} is too short: it has {} {}, and a context of {}{} needs {}, as the last tenth is validation. "
        "Give more text, or lower the model's {}.",
        corpus_.source, corpus_.training.size(), corpus_.unit, shape.context,
        shape.documents > 0 ? fmt::format(" in {} documents", shape.documents) : "",
        (10 * shape.context + 1) * documents, shape.documents > 0 ? "context or documents" : "context"));
  }

  TokenCorpus corpus_;
  at::Tensor labels_;  // each token's new id, if they are permuted
};

}  // namespace

std::unique_ptr<Dataset> token_dataset(TokenCorpus corpus, std::optional<uint64_t> permutation_seed) {
  return std::make_unique<TokenDataset>(std::move(corpus), permutation_seed);
}

}  // namespace locogym::datasets
