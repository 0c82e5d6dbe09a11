#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "locogym/installation.hpp"

namespace locogym {

// Where locogym's own files are.
struct Installation {
  static std::filesystem::path program() { return installation_prefix() / "bin/locogym"; }
  static std::filesystem::path builtin_plugins() { return installation_prefix() / "lib/locogym"; }
  static std::filesystem::path launcher() { return builtin_plugins() / "locogym-launch"; }
  static std::filesystem::path plugin_host() { return builtin_plugins() / "locogym-host"; }
  static std::filesystem::path python_extension() { return builtin_plugins() / "_native.so"; }
  static std::filesystem::path headers() { return installation_prefix() / "include"; }
  static std::filesystem::path shared() { return installation_prefix() / "share/locogym"; }
  static std::filesystem::path python_packages();
  // For a child's PYTHONPATH: those, and then the user's own.
  static std::string python_path();
  // The folder with LibTorch's lib and include.
  static std::filesystem::path torch();
  // An installation's own copy of the environment that it was built in. A build tree has none.
  static std::filesystem::path bundle() { return installation_prefix() / "libexec/locogym"; }
  // Where a path of build_info is now: in the bundle, if it lay in that environment.
  static std::filesystem::path locate(const std::filesystem::path& at_build_time);
  // Sets the variables that lead the bundle's libraries to their own files. Call it before any thread starts.
  static void introduce_bundle();
  // $LOCOGYM_PYTHON, or else the interpreter that the build found. Throws UsageError if it is missing.
  static std::filesystem::path python();
  // Its shared library, which may be missing.
  static std::filesystem::path python_library();
  static std::string_view version();
};

// The first program of that name in $PATH.
std::optional<std::filesystem::path> find_on_path(std::string_view name);

// $XDG_CACHE_HOME/locogym, or else ~/.cache/locogym. It need not exist.
std::filesystem::path cache_folder();

}  // namespace locogym
