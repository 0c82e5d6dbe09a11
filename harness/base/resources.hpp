#pragma once

// The cores and memory that this process may use.

#include <climits>
#include <cstdint>
#include <filesystem>
#include <optional>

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

// What `ulimit -v` leaves of the address space, if it is set.
std::optional<int64_t> address_space_left();

// The CPU time that the calling thread has used.
struct ThreadClock {
  static int64_t nanoseconds();
};

// Tells the allocator to keep freed memory, so that a steady step causes no page faults. Under `ulimit -v`,
// it also keeps what the allocator reserves for threads to a sixteenth of the address space.
void keep_freed_memory();

}  // namespace locogym
