#include "harness/plugins/installation.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include "build_info.hpp"
#include "locogym/error.hpp"

namespace locogym {

std::filesystem::path Installation::python() {
  const char* chosen = std::getenv("LOCOGYM_PYTHON");
  const std::filesystem::path path = chosen != nullptr && *chosen != '\0' ? chosen : build_info::kPython;
  if (access(path.c_str(), X_OK) != 0) {
    throw UsageError(
        fmt::format("there is no Python at '{}'; set LOCOGYM_PYTHON to the full path of one", path.string()));
  }
  return path;
}

std::string_view Installation::version() { return build_info::kVersion; }

}  // namespace locogym
