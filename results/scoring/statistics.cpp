#include "results/scoring/statistics.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <vector>

namespace locogym::results {
namespace {

// P(|T| < √ν·tan(angle)) for ν degrees of freedom, by the finite series that whole ν allows.
double student_probability(double angle, int freedom) {
  const double cosine = std::cos(angle);
  const bool is_odd = freedom % 2 == 1;
  double sum = 0;
  double term = is_odd ? cosine : 1;
  for (int power = is_odd ? 1 : 0; power <= freedom - 2; power += 2) {
    sum += term;
    term *= cosine * cosine * (power + 1) / (power + 2);
  }
  return is_odd ? 2 / std::numbers::pi * (angle + std::sin(angle) * sum) : std::sin(angle) * sum;
}

// Rounding must not give equal samples an error bar, or move their mean.
bool are_all_equal(std::span<const double> samples) {
  return std::ranges::adjacent_find(samples, std::not_equal_to()) == samples.end();
}

std::vector<double> logarithms(std::span<const double> samples) {
  std::vector<double> result(samples.size());
  std::ranges::transform(samples, result.begin(), [](double sample) { return std::log(sample); });
  return result;
}

}  // namespace

double student_t95(int degrees_of_freedom) {
  double low = 0;
  double high = std::numbers::pi / 2;
  for (int halving = 0; halving < 50; ++halving) {
    const double middle = (low + high) / 2;
    (student_probability(middle, degrees_of_freedom) < 0.95 ? low : high) = middle;
  }
  return std::sqrt(degrees_of_freedom) * std::tan(low);
}

Estimate estimate_mean(std::span<const double> samples) {
  if (are_all_equal(samples)) return {samples.front(), samples.front(), samples.front()};
  const int count = static_cast<int>(samples.size());
  const double mean = std::accumulate(samples.begin(), samples.end(), 0.0) / count;
  double squares = 0;
  for (const double sample : samples) squares += (sample - mean) * (sample - mean);
  const double reach = student_t95(count - 1) * std::sqrt(squares / (count - 1) / count);
  return {mean, mean - reach, mean + reach};
}

Estimate estimate_geometric_mean(std::span<const double> samples) {
  if (are_all_equal(samples)) return estimate_mean(samples);
  if (std::ranges::min(samples) == 0) return {};
  const Estimate of_logarithms = estimate_mean(logarithms(samples));
  return {std::exp(of_logarithms.mean), std::exp(of_logarithms.low), std::exp(of_logarithms.high)};
}

double geometric_mean(std::span<const double> samples) { return estimate_geometric_mean(samples).mean; }

bool differ_in_pairs(std::span<const double> a, std::span<const double> b) {
  std::vector<double> differences(a.size());
  std::ranges::transform(a, b, differences.begin(), std::minus());
  const Estimate difference = estimate_mean(differences);
  return difference.low > 0 || difference.high < 0;
}

}  // namespace locogym::results
