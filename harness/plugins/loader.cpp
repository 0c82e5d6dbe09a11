#include "harness/plugins/loader.hpp"

#include <dlfcn.h>
#include <fmt/format.h>

#include <array>
#include <map>
#include <mutex>

#include "harness/base/installation.hpp"
#include "locogym/files.hpp"
#include "locogym/hash.hpp"

namespace locogym {

void require_compatible_plugin(std::string_view bytes, const std::string& name) {
  constexpr std::string_view kMarker = "locogym-plugin:";
  constexpr size_t kLongestStamp = 200;
  if (!bytes.starts_with("\177ELF")) {
    throw UsageError(fmt::format("'{}' is not a shared library; build it with -shared -fPIC", name));
  }
  const size_t start = bytes.find(kMarker);
  if (start == std::string_view::npos) {
    throw UsageError(
        fmt::format("'{}' registers nothing; end its source with LOCOGYM_STRATEGY(name, factory)", name));
  }
  const std::string_view stamp = bytes.substr(start, kLongestStamp);
  Settings theirs = Spec::parse(stamp.substr(0, stamp.find('\0'))).settings;
  Settings ours = Spec::parse("stamp:" LOCOGYM_DETAIL_STAMP).settings;
  constexpr std::array<std::pair<const char*, const char*>, 3> kParts{
      {{"interface", "interface version "},
       {"torch", "LibTorch "},
       {"cxx11_abi", "_GLIBCXX_USE_CXX11_ABI="}}};
  for (const auto& [key, meaning] : kParts) {
    if (theirs[key] == ours[key]) continue;
    throw UsageError(
        fmt::format("'{0}' was built for {1}{2}, but this locogym has {1}{3}. Build it again against "
                    "this locogym.",
                    name, meaning, theirs[key], ours[key]));
  }
}

const PluginLibrary& load_plugin(const std::filesystem::path& path, std::string name) {
  if (name.empty()) name = path.string();
  static std::mutex mutex;
  static std::map<void*, PluginLibrary> loaded;  // by dlopen's handle, which is the same for one file
  const std::string bytes = read_bytes(path, "plugin");
  require_compatible_plugin(bytes, name);

  const std::scoped_lock lock(mutex);
  const auto known = static_cast<ptrdiff_t>(registered_components().size());
  void* handle = dlopen(std::filesystem::absolute(path).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) throw UsageError(fmt::format("cannot load '{}': {}", name, dlerror()));
  if (const auto found = loaded.find(handle); found != loaded.end()) return found->second;
  return loaded[handle] = {path,
                           Sha256().add(bytes).hex(),
                           {registered_components().begin() + known, registered_components().end()},
                           static_cast<size_t>(known)};
}

const std::vector<const PluginLibrary*>& builtin_plugins() {
  static const std::vector<const PluginLibrary*> libraries{
      &load_plugin(Installation::builtin_plugins() / "strategies.so"),
      &load_plugin(Installation::builtin_plugins() / "workloads.so")};
  return libraries;
}

}  // namespace locogym
