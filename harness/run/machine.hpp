#pragma once

#include "harness/base/json.hpp"

namespace locogym {

// The versions and hardware that a run records.
Json describe_machine();

}  // namespace locogym
