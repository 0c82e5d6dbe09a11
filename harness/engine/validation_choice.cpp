#include "harness/engine/validation_choice.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>
#include <numeric>

namespace locogym {

std::vector<int64_t> evenly_spaced(int64_t available, int64_t wanted) {
  std::vector<int64_t> indices(std::min(available, wanted));
  const int64_t count = std::ssize(indices);
  for (int64_t i = 0; i < count; ++i) indices[i] = i * (available / count) + i * (available % count) / count;
  return indices;
}

// Steps round the set by its golden section, the ratio that is furthest from any fraction. A stride with no
// factor in common with the size repeats no sample.
std::vector<int64_t> scattered(int64_t available, int64_t wanted) {
  int64_t stride = std::llround(static_cast<double>(available) / std::numbers::phi);
  while (std::gcd(stride, available) > 1) ++stride;
  std::vector<int64_t> indices(std::min(available, wanted));
  for (size_t i = 1; i < indices.size(); ++i) indices[i] = (indices[i - 1] + stride) % available;
  std::ranges::sort(indices);
  return indices;
}

std::vector<int64_t> true_to_classes(const std::vector<int64_t>& labels, int64_t wanted) {
  const std::vector<int64_t> even = evenly_spaced(std::ssize(labels), wanted);
  const double share = static_cast<double>(even.size()) / static_cast<double>(labels.size());
  std::map<int64_t, double> expected;
  std::map<int64_t, double> found;
  for (const int64_t label : labels) expected[label] += share;
  for (const int64_t index : even) ++found[labels[index]];
  // Pearson's χ², against its mean plus three deviations.
  double misfit = 0;
  for (const auto& [label, count] : expected) misfit += std::pow(found[label] - count, 2) / count;
  const auto freedom = static_cast<double>(expected.size()) - 1;
  return misfit > freedom + 3 * std::sqrt(2 * freedom) + 1e-6 ? scattered(std::ssize(labels), wanted) : even;
}

}  // namespace locogym
