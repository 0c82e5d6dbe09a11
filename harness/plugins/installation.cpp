#include "harness/plugins/installation.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include "build_info.hpp"
#include "locogym/error.hpp"

namespace locogym {

std::filesystem::path Installation::locate(const std::filesystem::path& at_build_time) {
  const std::filesystem::path inside = at_build_time.lexically_relative(build_info::kEnvironment);
  const bool has_moved = !inside.empty() && *inside.begin() != ".." && std::filesystem::exists(bundle());
  return has_moved ? (bundle() / inside).lexically_normal() : at_build_time;
}

void Installation::introduce_bundle() {
  if (!std::filesystem::exists(bundle())) return;
  for (const char* variable : {"OPAL_PREFIX", "PMIX_PREFIX", "PRTE_PREFIX"})
    setenv(variable, bundle().c_str(), 1);
  setenv("SSL_CERT_FILE", (bundle() / "ssl/cacert.pem").c_str(), /*overwrite=*/0);
}

std::filesystem::path Installation::python() {
  const char* chosen = std::getenv("LOCOGYM_PYTHON");
  const std::filesystem::path path =
      chosen != nullptr && *chosen != '\0' ? chosen : locate(build_info::kPython);
  if (access(path.c_str(), X_OK) != 0) {
    throw UsageError(
        fmt::format("there is no Python at '{}'; set LOCOGYM_PYTHON to the full path of one", path.string()));
  }
  return path;
}

std::string_view Installation::version() { return build_info::kVersion; }

}  // namespace locogym
