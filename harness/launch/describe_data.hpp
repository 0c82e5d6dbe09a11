#pragma once

#include "locogym/options.hpp"
#include "results/json.hpp"

namespace locogym {

// Opens the data as a run would, downloading it if need be, and tells its shape, size and hash. Throws
// UsageError if it cannot be used.
results::Json describe_data(const Spec& spec);

}  // namespace locogym
