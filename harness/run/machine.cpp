#include "harness/run/machine.hpp"

#include <fmt/format.h>
#include <sqlite3.h>
#include <sys/utsname.h>

#include <fstream>

#include "build_info.hpp"
#include "harness/base/resources.hpp"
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

Json describe_machine() {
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

}  // namespace locogym
