#include "results/scoring/statistics.hpp"

#include <algorithm>
#include <boost/math/distributions/students_t.hpp>
#include <cmath>
#include <numeric>
#include <vector>

namespace locogym::results {
namespace {

// Rounding must not give equal samples an error bar, or move their mean.
bool are_all_equal(std::span<const double> samples) {
  return std::ranges::adjacent_find(samples, std::not_equal_to()) == samples.end();
}

std::vector<double> logarithms(std::span<const double> samples) {
  std::vector<double> result(samples.size());
  std::ranges::transform(samples, result.begin(), [](double sample) { return std::log(sample); });
  return result;
}

double standard_error(std::span<const double> samples, double mean) {
  const auto count = static_cast<double>(samples.size());
  double squares = 0;
  for (const double sample : samples) squares += (sample - mean) * (sample - mean);
  return std::sqrt(squares / (count - 1) / count);
}

}  // namespace

double student_t95(int degrees_of_freedom) {
  return boost::math::quantile(boost::math::students_t(degrees_of_freedom), 0.975);
}

Estimate estimate_mean(std::span<const double> samples) {
  if (samples.size() == 1) return {samples.front(), NAN, NAN};
  if (are_all_equal(samples)) return {samples.front(), samples.front(), samples.front()};
  const int count = static_cast<int>(samples.size());
  const double mean = std::accumulate(samples.begin(), samples.end(), 0.0) / count;
  const double reach = student_t95(count - 1) * standard_error(samples, mean);
  return {mean, mean - reach, mean + reach};
}

Estimate estimate_geometric_mean(std::span<const double> samples) {
  if (are_all_equal(samples)) return estimate_mean(samples);
  if (std::ranges::min(samples) == 0) return {};
  const Estimate of_logarithms = estimate_mean(logarithms(samples));
  return {std::exp(of_logarithms.mean), std::exp(of_logarithms.low), std::exp(of_logarithms.high)};
}

double geometric_mean(std::span<const double> samples) { return estimate_geometric_mean(samples).mean; }

PairedTest test_in_pairs(std::span<const double> a, std::span<const double> b) {
  std::vector<double> differences(a.size());
  std::ranges::transform(b, a, differences.begin(), std::minus());
  const Estimate difference = estimate_mean(differences);
  if (are_all_equal(differences)) return {difference, difference.mean == 0 ? 1.0 : 0.0};
  const double t = std::abs(difference.mean) / standard_error(differences, difference.mean);
  const boost::math::students_t distribution(static_cast<double>(a.size()) - 1);
  return {difference, 2 * boost::math::cdf(boost::math::complement(distribution, t))};
}

}  // namespace locogym::results
