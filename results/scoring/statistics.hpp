#pragma once

// Error bars over seeds.

#include <span>

#include "harness/base/json.hpp"

namespace locogym::results {

// A mean with its 95% Student's t-interval.
struct Estimate {
  double mean = 0;
  double low = 0;
  double high = 0;

  [[nodiscard]] Json json() const { return {{"mean", mean}, {"low", low}, {"high", high}}; }
};

// The t that a variable of so many degrees of freedom exceeds in magnitude with probability 0.05.
double student_t95(int degrees_of_freedom);

// Each needs two samples or more.
Estimate estimate_mean(std::span<const double> samples);
// The interval is that of the logarithms. A zero among the samples makes it all zero.
Estimate estimate_geometric_mean(std::span<const double> samples);

// One sample or more, none negative.
double geometric_mean(std::span<const double> samples);

// The two-sided paired t-test at 5%: whether the interval of the differences leaves out zero.
bool differ_in_pairs(std::span<const double> a, std::span<const double> b);

}  // namespace locogym::results
