#include "datasets/downloading/hub.hpp"

#include <fmt/format.h>

#include <cstdlib>
#include <map>
#include <mutex>

#include "harness/base/python_helper.hpp"
#include "locogym/error.hpp"

namespace locogym::datasets {

std::filesystem::path locate_on_hub(const std::string& name, HubParts parts) {
  const char* home = std::getenv("HOME");
  const std::string path = name.starts_with("~/") && home != nullptr ? home + name.substr(1) : name;
  if (std::error_code absent; std::filesystem::exists(path, absent)) return std::filesystem::absolute(path);
  if (name.empty() || name.find_first_of("./~") == 0 || name.ends_with('/'))
    throw UsageError(fmt::format("there is no folder '{}'. Check the path.", name));

  // A process asks once, so all its runs get one revision.
  static std::mutex mutex;
  static std::map<std::pair<std::string, HubParts>, std::filesystem::path> located;
  const std::scoped_lock lock(mutex);
  if (const auto known = located.lower_bound({name, parts});
      known != located.end() && known->first.first == name)
    return known->second;
  const Json folder =
      PythonHelper("hub", {"locate", name, parts == HubParts::weights ? "weights" : "settings"}).finish();
  return located[{name, parts}] = folder.get<std::string>();
}

int64_t vocabulary_of_tokenizer(const std::filesystem::path& tokenizer) {
  return PythonHelper("hub", {"vocabulary", tokenizer}).finish();
}

}  // namespace locogym::datasets
