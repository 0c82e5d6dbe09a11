#include "datasets/token_dataset.hpp"

#include <ATen/ATen.h>
#include <fmt/format.h>
#include <algorithm>

#include "datasets/reading/listing.hpp"
#include "locogym/random.hpp"

namespace locogym::datasets {
namespace {

// Where windows lie end to end: in a split of the whole stream, of one document or of one domain.
struct Region {
  int64_t start;
  int64_t length;
  const std::string* domain = nullptr;
};

class Windows final : public Samples, public InDomains {
 public:
  Windows(const TokenStream& stream, std::vector<Region> regions, const SampleShape& shape,
          int64_t vocabulary, at::Tensor labels)
      : stream_(stream),
        regions_(std::move(regions)),
        shape_(shape),
        vocabulary_(vocabulary),
        labels_(std::move(labels)) {
    for (const Region& region : regions_)
      firsts_.push_back(firsts_.back() + (region.length - 1) / shape.context);
  }

  [[nodiscard]] int64_t size() const override { return firsts_.back(); }

  [[nodiscard]] std::vector<Domain> domains() const override {
    std::vector<Domain> all;
    for (size_t i = 0; i < regions_.size() && regions_[i].domain != nullptr; ++i)
      all.push_back({*regions_[i].domain, firsts_[i + 1] - firsts_[i]});
    return all;
  }

  [[nodiscard]] Batch batch(std::span<const int64_t> indices) const override {
    const int64_t count = std::ssize(indices);
    const int64_t context = shape_.context;
    Batch batch{at::empty({count, context}, at::kLong), at::empty({count, context}, at::kLong)};
    if (shape_.documents > 0) batch.documents = at::empty({count}, at::kLong);
    std::vector<int64_t> window(context + 1);
    for (int64_t row = 0; row < count; ++row) {
      const int64_t region = std::ranges::upper_bound(firsts_, indices[row]) - firsts_.begin() - 1;
      stream_.read(regions_.at(region).start + (indices[row] - firsts_[region]) * context, window,
                   vocabulary_);
      if (labels_.defined()) {
        const auto* label = labels_.const_data_ptr<int64_t>();
        for (int64_t& token : window) token = label[token];
      }
      std::copy_n(window.begin(), context, batch.inputs.data_ptr<int64_t>() + row * context);
      std::copy_n(window.begin() + 1, context, batch.targets.data_ptr<int64_t>() + row * context);
      if (shape_.documents > 0) batch.documents.data_ptr<int64_t>()[row] = region;
    }
    return batch;
  }

 private:
  const TokenStream& stream_;
  std::vector<Region> regions_;
  SampleShape shape_;
  int64_t vocabulary_;
  at::Tensor labels_;
  std::vector<int64_t> firsts_{0};  // each region's first sample, and then the end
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
      throw UsageError(fmt::format(
          "{} is text or tokens, which this model does not read; choose a GPT or a Llama", corpus_.source));
    const bool has_own_stream = split == Split::validation && corpus_.validation;
    const TokenStream& stream = has_own_stream ? *corpus_.validation : corpus_.training;
    const std::vector<Stretch>& domains =
        has_own_stream ? corpus_.validation_domains : corpus_.training_domains;
    std::vector<Region> regions = !domains.empty()     ? parts_of_domains(domains, split, shape)
                                  : corpus_.validation ? std::vector{whole_stream(stream, split, shape)}
                                                       : parts_of_documents(split, shape);
    return std::make_unique<Windows>(stream, std::move(regions), shape, corpus_.vocabulary, labels_);
  }

 private:
  // The split's part of the `length` tokens at `start`.
  static Region part_of(int64_t start, int64_t length, Split split) {
    const int64_t training = start_of_last_tenth(length);
    return split == Split::train ? Region{start, training} : Region{start + training, length - training};
  }

  [[nodiscard]] std::vector<Region> parts_of_domains(const std::vector<Stretch>& domains, Split split,
                                                     const SampleShape& shape) const {
    if (shape.documents > 0)
      throw UsageError(
          fmt::format("{} is cut into domains, and the model would cut it into documents; leave one out",
                      corpus_.source));
    std::vector<Region> regions;
    for (int64_t start = 0; const auto& [name, size] : domains) {
      const int64_t needed = (corpus_.validation ? 1 : 10) * shape.context + 1;
      if (size < needed) {
        throw UsageError(
            fmt::format("{}: the domain '{}' is too short: it has {} {}, and a context of {} needs {}{}. "
                        "Remove it or join it "
                        "to another, or lower the model's context.",
                        corpus_.source, name, size, corpus_.unit, shape.context, needed,
                        corpus_.validation ? "" : ", as its last tenth is validation"));
      }
      regions.push_back(corpus_.validation ? Region{start, size} : part_of(start, size, split));
      regions.back().domain = &name;
      start += size;
    }
    return regions;
  }

  [[nodiscard]] Region whole_stream(const TokenStream& stream, Split split, const SampleShape& shape) const {
    if (shape.documents > 0) {
      throw UsageError(fmt::format(
          "{} has validation files, but a model with documents is scored on the last tenth of each document. "
          "Give only the training files, with a glob.",
          corpus_.source));
    }
    if (stream.size() > shape.context) return {0, stream.size()};
    throw UsageError(
        fmt::format("{} is too short: it has {} {} for {}, and a context of {} needs {}. Give more, or lower "
                    "the model's context.",
                    corpus_.source, stream.size(), corpus_.unit,
                    split == Split::train ? "training" : "validation", shape.context, shape.context + 1));
  }

  [[nodiscard]] std::vector<Region> parts_of_documents(Split split, const SampleShape& shape) const {
    const int64_t documents = std::max<int64_t>(shape.documents, 1);
    const int64_t length = corpus_.training.size() / documents;
    if (part_of(0, length, split).length > shape.context) {
      std::vector<Region> regions;
      regions.reserve(documents);
      for (int64_t i = 0; i < documents; ++i) regions.push_back(part_of(i * length, length, split));
      return regions;
    }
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
