#pragma once

#include <cstdint>

#include "results/json.hpp"

namespace locogym {

// The versions and hardware that a run records.
results::Json describe_machine();

// Physical memory, cut to the control group's limit.
int64_t memory_bytes();

// Tells the allocator to keep freed memory, so that a steady step causes no page faults.
void keep_freed_memory();

}  // namespace locogym
