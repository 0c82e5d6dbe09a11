#include "harness/base/resources.hpp"

#include <malloc.h>
#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <ctime>
#include <fstream>
#include <thread>
#include <vector>

namespace locogym {

namespace {

namespace fs = std::filesystem;

// The folders of this process's control group and of those above it, in version 2's one hierarchy and in
// version 1's for `controller`. A limit on any of them binds.
std::vector<fs::path> control_groups(const fs::path& root, const std::string& controller) {
  const fs::path top = root / "sys/fs/cgroup";
  std::vector<fs::path> folders{top, top / controller};
  std::ifstream memberships(root / "proc/self/cgroup");
  for (std::string id, controllers, group; std::getline(memberships, id, ':') &&
                                           std::getline(memberships, controllers, ':') &&
                                           std::getline(memberships, group);) {
    if (!controllers.empty() && ("," + controllers + ",").find("," + controller + ",") == std::string::npos)
      continue;
    fs::path folder = controllers.empty() ? top : top / controller;
    for (const fs::path& part : fs::path(group).relative_path()) folders.push_back(folder /= part);
  }
  return folders;
}

}  // namespace

GroupLimits control_group_limits(const fs::path& root) {
  GroupLimits limits;
  for (const fs::path& group : control_groups(root, "memory")) {
    for (const char* file : {"memory.max", "memory.limit_in_bytes"}) {
      if (int64_t bytes = 0; std::ifstream(group / file) >> bytes)
        limits.bytes = std::min(limits.bytes, bytes);
    }
  }
  for (const fs::path& group : control_groups(root, "cpu")) {
    double quota = 0;
    double period = 0;
    const bool has_both = std::ifstream(group / "cpu.max") >> quota >> period ||
                          (std::ifstream(group / "cpu.cfs_quota_us") >> quota &&
                           std::ifstream(group / "cpu.cfs_period_us") >> period);
    if (has_both && quota > 0 && period > 0)
      limits.cores = std::min(limits.cores, static_cast<int>(std::ceil(quota / period)));
  }
  return limits;
}

int machine_cores() {
  static const int cores =
      std::clamp(static_cast<int>(std::thread::hardware_concurrency()), 1, control_group_limits("/").cores);
  return cores;
}

int available_cores() {
  cpu_set_t mask;
  return sched_getaffinity(0, sizeof mask, &mask) == 0 ? std::min(CPU_COUNT(&mask), machine_cores())
                                                       : machine_cores();
}

int64_t memory_bytes() {
  return std::min(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGE_SIZE), control_group_limits("/").bytes);
}

std::optional<int64_t> address_space_left() {
  rlimit limit{};
  if (getrlimit(RLIMIT_AS, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return std::nullopt;
  int64_t mapped_pages = 0;
  std::ifstream("/proc/self/statm") >> mapped_pages;
  return std::max<int64_t>(0, static_cast<int64_t>(limit.rlim_cur) - mapped_pages * sysconf(_SC_PAGE_SIZE));
}

int64_t ThreadClock::nanoseconds() {
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return now.tv_sec * 1'000'000'000 + now.tv_nsec;
}

void keep_freed_memory() {
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 1 << 30);
  constexpr int64_t kArenaBytes = 64 << 20;
  if (const std::optional<int64_t> left = address_space_left())
    mallopt(M_ARENA_MAX,
            static_cast<int>(std::clamp<int64_t>(*left / 16 / kArenaBytes, 1, int64_t{8} * machine_cores())));
}

}  // namespace locogym
