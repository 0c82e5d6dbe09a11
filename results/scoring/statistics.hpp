#pragma once

// Error bars over seeds.

#include <span>

namespace locogym::results {

// A mean with its 95% Student's t-interval, whose ends are NaN for one sample.
struct Estimate {
  double mean = 0;
  double low = 0;
  double high = 0;
};

// The t that a variable of so many degrees of freedom exceeds in magnitude with probability 0.05.
double student_t95(int degrees_of_freedom);

Estimate estimate_mean(std::span<const double> samples);
// The interval is that of the logarithms. A zero among the samples makes it all zero.
Estimate estimate_geometric_mean(std::span<const double> samples);

// One sample or more, none negative.
double geometric_mean(std::span<const double> samples);

// The two-sided paired t-test, of two pairs or more.
struct PairedTest {
  Estimate difference;  // b − a
  double p_value = 1;

  [[nodiscard]] bool differs() const { return p_value < 0.05; }
};
PairedTest test_in_pairs(std::span<const double> a, std::span<const double> b);

}  // namespace locogym::results
