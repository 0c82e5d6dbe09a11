#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "datasets/choosing/account.hpp"
#include "locogym/dataset.hpp"

namespace locogym::datasets {

struct OpenedFiles {
  std::unique_ptr<Dataset> dataset;
  Listing listing;
  std::optional<Tail> tail;  // if that is what validation is
  std::string source;        // opens messages
  bool is_announced = true;
  int64_t tailed_domains = 0;  // if validation is the tail of each
};

// A data set that tells the user what became of each of its files, when it is first asked for samples.
class FileDataset final : public Dataset, public ReadsFiles {
 public:
  explicit FileDataset(OpenedFiles opened) : opened_(std::move(opened)) {}
  // Opens at its first use. So listing it downloads nothing, and neither does a run with a misspelt option.
  explicit FileDataset(std::function<OpenedFiles()> open) : open_(std::move(open)) {}

  [[nodiscard]] DataShape shape() const override { return opened().dataset->shape(); }
  [[nodiscard]] std::string content_hash() const override { return opened().dataset->content_hash(); }
  [[nodiscard]] FileAccount files() const override {
    const OpenedFiles& own = opened();
    return own.tailed_domains > 0 ? account_by_parts(own.listing, own.tailed_domains, "domains")
                                  : account_of(own.listing, own.tail);
  }

  [[nodiscard]] std::unique_ptr<Samples> samples(Split split, const SampleShape& shape) const override {
    const OpenedFiles& own = opened();
    if (own.is_announced) {
      const bool is_cut = own.tail && shape.documents > 1;
      tell_account(own.source,
                   is_cut ? account_by_parts(own.listing, shape.documents, "equal documents") : files());
    }
    return own.dataset->samples(split, shape);
  }

 private:
  const OpenedFiles& opened() const {
    const std::scoped_lock lock(mutex_);
    if (!opened_) opened_ = open_();
    return *opened_;
  }

  std::function<OpenedFiles()> open_;
  mutable std::mutex mutex_;
  mutable std::optional<OpenedFiles> opened_;
};

}  // namespace locogym::datasets
