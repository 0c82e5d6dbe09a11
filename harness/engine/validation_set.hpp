#pragma once

#include <span>
#include <string>
#include <vector>

#include "harness/engine/workload.hpp"
#include "locogym/dataset.hpp"

namespace locogym {

// The validation samples that are scored, in batches.
class ValidationSet {
 public:
  ValidationSet() = default;
  explicit ValidationSet(std::vector<int64_t> samples);
  // Each domain gets an equal part of `limit`, and at least one sample. Those stand for the whole domain, so
  // the loss is still that of the whole set.
  ValidationSet(const std::vector<Domain>& domains, int64_t limit);

  [[nodiscard]] const std::vector<int64_t>& samples() const { return samples_; }

  // Before the rest. No batch has samples of two domains.
  void cut_into_batches(int64_t most);
  [[nodiscard]] int64_t batches() const { return std::ssize(batches_); }
  [[nodiscard]] std::span<const int64_t> batch(int64_t number) const;
  // The batch's score with its weight in the whole set, and its loss as a metric of its domain.
  [[nodiscard]] BatchScore weighed(int64_t number, BatchScore score) const;

 private:
  struct Part {
    std::optional<std::string> domain;
    int64_t end = 0;  // among samples_
    double weight = 1;
  };
  struct Slice {
    size_t part;
    int64_t first;
    int64_t count;
  };

  std::vector<int64_t> samples_;
  std::vector<Part> parts_;
  std::vector<Slice> batches_;
};

}  // namespace locogym
