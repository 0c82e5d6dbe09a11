#include "datasets/choosing/saved_datasets.hpp"

#include <fmt/format.h>

#include <map>

#include "harness/base/json_input.hpp"

namespace locogym::datasets {

std::set<std::string> leftovers_of_saved_datasets(const std::vector<Entry>& entries) {
  std::map<std::filesystem::path, std::set<std::string>> by_folder;
  for (const Entry& entry : entries) {
    if (entry.path.ends_with(".arrow"))
      by_folder[std::filesystem::path(entry.path).parent_path()].insert(entry.path);
  }
  std::set<std::string> leftovers;
  for (auto& [folder, files] : by_folder) {
    const std::filesystem::path state = folder / "state.json";
    if (std::error_code absent; !std::filesystem::exists(state, absent)) continue;
    const Json saved = read_json(state, "data file");
    if (!saved.contains("_data_files")) continue;
    for (const Json& listed : saved["_data_files"]) {
      const bool is_named = listed.contains("filename") && listed["filename"].is_string();
      const std::filesystem::path file =
          folder / (is_named ? listed["filename"].get<std::string>() : dump(listed));
      if (files.erase(file) == 0 && !std::filesystem::exists(file)) {
        throw UsageError(
            fmt::format("data file '{}' is missing, though '{}' lists it. Copy the folder again.",
                        file.string(), state.string()));
      }
    }
    leftovers.merge(files);
    leftovers.insert({state, folder / "dataset_info.json", folder.parent_path() / "dataset_dict.json"});
  }
  return leftovers;
}

}  // namespace locogym::datasets
