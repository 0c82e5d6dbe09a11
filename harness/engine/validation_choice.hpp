#pragma once

// Which validation samples are scored. Each choice is ascending, depends on no seed, and is all of them if
// no more than `wanted` are available.

#include <cstdint>
#include <vector>

namespace locogym {

std::vector<int64_t> evenly_spaced(int64_t available, int64_t wanted);

// About as evenly spread, but in step with no period that the data may have.
std::vector<int64_t> scattered(int64_t available, int64_t wanted);

// Evenly spaced, unless those samples' classes are further from the whole set's than chance explains; then
// scattered. `labels` has every sample's class.
std::vector<int64_t> true_to_classes(const std::vector<int64_t>& labels, int64_t wanted);

}  // namespace locogym
