#pragma once

// Comparisons and sweeps, in words for a terminal.

#include "harness/studies/compare.hpp"
#include "harness/studies/sweep.hpp"

namespace locogym::cli {

// Its entries, pooled over seeds.
std::string comparison_text(const Comparison& comparison);
// A row for each run if every setting has one seed, and else one for each setting.
std::string sweep_text(const Sweep& sweep);

}  // namespace locogym::cli
