#include "harness/base/installation.hpp"

#include <dlfcn.h>
#include <fmt/format.h>
#include <link.h>
#include <unistd.h>

#include <sstream>

#include "build_info.hpp"
#include "locogym/error.hpp"

namespace locogym {

std::filesystem::path installation_prefix() {
  static const char anchor = 0;
  Dl_info library{};
  if (dladdr(&anchor, &library) == 0) throw std::runtime_error("cannot tell where liblocogym.so is");
  return std::filesystem::canonical(library.dli_fname).parent_path().parent_path();
}

std::filesystem::path Installation::locate(const std::filesystem::path& at_build_time) {
  const std::filesystem::path inside = at_build_time.lexically_relative(build_info::kEnvironment);
  const bool has_moved = !inside.empty() && *inside.begin() != ".." && std::filesystem::exists(bundle());
  return has_moved ? (bundle() / inside).lexically_normal() : at_build_time;
}

std::filesystem::path Installation::python_packages() {
  return build_info::kIsWheel ? installation_prefix().parent_path() : shared() / "python";
}

std::filesystem::path Installation::torch() {
  if (!build_info::kIsWheel) return locate(build_info::kTorchPrefix);
  const link_map* library = nullptr;
  void* loaded = dlopen("libc10.so", RTLD_LAZY | RTLD_NOLOAD);
  if (loaded == nullptr || dlinfo(loaded, RTLD_DI_LINKMAP, static_cast<void*>(&library)) != 0)
    throw std::runtime_error("cannot tell where LibTorch is");
  return std::filesystem::path(library->l_name).lexically_normal().parent_path().parent_path();
}

// python/locogym/installation.py tells a wheel's program, as it starts it.
std::filesystem::path Installation::python_library() {
  if (!build_info::kIsWheel) return locate(build_info::kPythonLibrary);
  const char* told = std::getenv("LOCOGYM_PYTHON_LIBRARY");
  return told != nullptr ? told : "";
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

std::optional<std::filesystem::path> find_on_path(std::string_view name) {
  const char* path = std::getenv("PATH");
  std::istringstream folders(path != nullptr ? path : "");
  for (std::string folder; std::getline(folders, folder, ':');) {
    std::filesystem::path file = std::filesystem::path(folder) / name;
    if (file.is_absolute() && access(file.c_str(), X_OK) == 0) return file;
  }
  return std::nullopt;
}

std::filesystem::path cache_folder() {
  if (const char* cache = std::getenv("XDG_CACHE_HOME"); cache != nullptr && *cache != '\0')
    return std::filesystem::absolute(cache) / "locogym";
  const char* home = std::getenv("HOME");
  if (home == nullptr || *home == '\0')
    throw UsageError("there is no home folder for the cache; set XDG_CACHE_HOME");
  return std::filesystem::absolute(home) / ".cache/locogym";
}

std::string Installation::python_path() {
  const char* users = std::getenv("PYTHONPATH");
  return python_packages().string() + (users != nullptr && *users != '\0' ? std::string(":") + users : "");
}

}  // namespace locogym
