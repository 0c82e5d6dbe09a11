#include "harness/base/process_identity.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <sstream>

namespace locogym {
namespace {

std::string first_line(const std::string& path) {
  std::string line;
  std::getline(std::ifstream(path), line);
  return line.empty() ? "?" : line;
}

std::string host_name() { return first_line("/proc/sys/kernel/hostname"); }
std::string boot_id() { return first_line("/proc/sys/kernel/random/boot_id"); }

std::string pid_namespace() {
  std::error_code error;
  const std::filesystem::path name = std::filesystem::read_symlink("/proc/self/ns/pid", error);
  return error ? "?" : name.string();
}

// Field 22 of /proc/PID/stat; "dead" for a zombie, and "?" if it cannot be read.
std::string start_time(pid_t process) {
  const std::string stat = first_line(fmt::format("/proc/{}/stat", process));
  const size_t name_end = stat.rfind(')');
  if (name_end == std::string::npos) return "?";
  std::istringstream fields(stat.substr(name_end + 1));
  std::string field;
  fields >> field;
  if (field == "Z" || field == "X") return "dead";
  for (int number = 4; number <= 22; ++number) fields >> field;
  return field;
}

}  // namespace

std::string identity_of(pid_t process) {
  return fmt::format("{} {} {} {} {}", host_name(), boot_id(), pid_namespace(), process, start_time(process));
}

bool has_ended(const std::string& identity) {
  std::string host;
  std::string boot;
  std::string space;
  std::string started;
  pid_t process = 0;
  if (!(std::istringstream(identity) >> host >> boot >> space >> process >> started)) return false;
  if (host != host_name()) return false;
  if (boot != boot_id()) return true;
  if (space != pid_namespace()) return false;
  if (kill(process, 0) != 0 && errno == ESRCH) return true;
  const std::string now_started = start_time(process);
  return now_started != "?" && now_started != started;
}

}  // namespace locogym
