#include "harness/engine/validation_set.hpp"

#include <algorithm>

#include "harness/engine/validation_choice.hpp"
#include "results/store/records.hpp"

namespace locogym {

ValidationSet::ValidationSet(std::vector<int64_t> samples)
    : samples_(std::move(samples)), parts_{{std::nullopt, std::ssize(samples_)}} {}

ValidationSet::ValidationSet(const std::vector<Domain>& domains, int64_t limit) {
  int64_t available = 0;
  for (const Domain& domain : domains) available += domain.samples;
  const int64_t each = limit >= available ? available : std::max<int64_t>(1, limit / std::ssize(domains));
  for (int64_t start = 0; const auto& [name, size] : domains) {
    const std::vector<int64_t> chosen = evenly_spaced(size, each);
    for (const int64_t place : chosen) samples_.push_back(start + place);
    parts_.push_back(
        {name, std::ssize(samples_), static_cast<double>(size) / static_cast<double>(chosen.size())});
    start += size;
  }
}

void ValidationSet::cut_into_batches(int64_t most) {
  batches_.clear();
  int64_t first = 0;
  for (size_t part = 0; part < parts_.size(); ++part) {
    while (first < parts_[part].end) {
      batches_.push_back({part, first, std::min(most, parts_[part].end - first)});
      first += batches_.back().count;
    }
  }
}

std::span<const int64_t> ValidationSet::batch(int64_t number) const {
  return std::span(samples_).subspan(batches_.at(number).first, batches_[number].count);
}

BatchScore ValidationSet::weighed(int64_t number, BatchScore score) const {
  const Part& part = parts_[batches_.at(number).part];
  score.weight *= part.weight;
  if (part.domain) score.metrics[std::string(results::kDomainLossPrefix) + *part.domain] = score.loss;
  return score;
}

}  // namespace locogym
