#pragma once

// The cores and memory that this process may use.

#include <climits>
#include <cstdint>
#include <filesystem>

namespace locogym {

struct GroupLimits {
  int cores = INT_MAX;
  int64_t bytes = INT64_MAX;
};

// The tightest of this process's control group and those above it. `root` holds proc/ and sys/.
GroupLimits control_group_limits(const std::filesystem::path& root);

// The machine's cores, cut to the control group's CPU quota.
int machine_cores();
// Those of them that this process's affinity mask allows.
int available_cores();

// Physical memory, cut to the control group's limit.
int64_t memory_bytes();

// Tells the allocator to keep freed memory, so that a steady step causes no page faults.
void keep_freed_memory();

}  // namespace locogym
