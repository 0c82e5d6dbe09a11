#include "harness/engine/machine.hpp"

#include <fmt/format.h>
#include <malloc.h>
#include <sqlite3.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <fstream>

#include "build_info.hpp"
#include "locogym/cpu.hpp"
#include "locogym/plugin.hpp"

namespace locogym {
namespace {

std::string cpu_model() {
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line);) {
    const size_t colon = line.find(": ");
    if (line.starts_with("model name") && colon != std::string::npos) return line.substr(colon + 2);
  }
  return "unknown";
}

}  // namespace

results::Json describe_machine() {
  utsname system{};
  uname(&system);
  return {{"locogym", build_info::kVersion},
          {"interface", LOCOGYM_INTERFACE_VERSION},
          {"libtorch", TORCH_VERSION},
          {"sqlite", sqlite3_libversion()},
          {"compiler", build_info::kCompilerVersion},
          {"system", fmt::format("{} {} {}", system.sysname, system.release, system.machine)},
          {"cpu", cpu_model()},
          {"instruction_set", cpu::name_of(cpu::instruction_set())},
          {"memory_bytes", memory_bytes()}};
}

int64_t memory_bytes() {
  const int64_t physical = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGE_SIZE);
  for (const char* file : {"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"}) {
    if (int64_t limit = 0; std::ifstream(file) >> limit) return std::min(limit, physical);
  }
  return physical;
}

void keep_freed_memory() {
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 1 << 30);
}

}  // namespace locogym
