#pragma once

#include <filesystem>
#include <string_view>

#include "locogym/installation.hpp"

namespace locogym {

// Where locogym's own files are.
struct Installation {
  static std::filesystem::path program() { return installation_prefix() / "bin/locogym"; }
  static std::filesystem::path builtin_plugins() { return installation_prefix() / "lib/locogym"; }
  static std::filesystem::path launcher() { return builtin_plugins() / "locogym-launch"; }
  static std::filesystem::path plugin_host() { return builtin_plugins() / "locogym-host"; }
  static std::filesystem::path headers() { return installation_prefix() / "include"; }
  static std::filesystem::path shared() { return installation_prefix() / "share/locogym"; }
  static std::filesystem::path python_packages() { return shared() / "python"; }
  // $LOCOGYM_PYTHON, or else the interpreter that the build found. Throws UsageError if it is missing.
  static std::filesystem::path python();
  static std::string_view version();
};

}  // namespace locogym
