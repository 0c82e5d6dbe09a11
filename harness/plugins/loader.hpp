#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "locogym/plugin.hpp"

namespace locogym {

// A loaded shared library. It is never unloaded, so its objects can never outlive it.
struct PluginLibrary {
  std::filesystem::path path;
  std::string sha256;
  std::vector<Component> components;
  size_t first_place = 0;  // of those in registered_components()
};

// Loads the library, once. Before any of its code runs, it throws UsageError, saying why, for a file
// that is no plugin or was built for another interface version, LibTorch or C++ ABI. Messages
// call it `name`, if there is one.
const PluginLibrary& load_plugin(const std::filesystem::path& path, std::string name = "");

// That check alone, on a file's bytes.
void require_compatible_plugin(std::string_view bytes, const std::string& name);

// The strategies, models and data sets that ship with locogym, loaded in the same way.
const std::vector<const PluginLibrary*>& builtin_plugins();

}  // namespace locogym
