#include "harness/run/saved_model.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>

#include "datasets/downloading/hub.hpp"
#include "harness/base/atomic_file.hpp"
#include "harness/base/python_helper.hpp"
#include "harness/checkpoint/safetensors.hpp"

namespace locogym {
namespace {

bool names_folder(const std::filesystem::path& path) {
  std::error_code absent;
  return !path.has_filename() || std::filesystem::is_directory(path, absent);
}

// What turned the run's text into tokens, as locogym/hub/saving.py takes it.
std::string tokenizer_of(const Provenance& data) {
  const auto value_of = [&](std::string_view key) {
    const auto found = std::ranges::find(data.options, key, &OptionInfo::key);
    return found == data.options.end() ? "" : found->value;
  };
  if (!data.code.revision || value_of("permute_vocabulary") != "null") return "";
  if (const std::string name = value_of("tokenizer"); !name.empty())
    return datasets::locate_on_hub(name, datasets::HubParts::settings);
  return value_of("vocabulary").empty() ? "bytes" : "";
}

}  // namespace

void require_place_to_save(const std::filesystem::path& path) {
  namespace fs = std::filesystem;
  std::error_code absent;
  const fs::path whole = fs::absolute(path.has_filename() ? path : path.parent_path());
  const bool is_there = fs::exists(whole, absent);
  if (names_folder(path) && is_there && !(fs::is_directory(whole, absent) && fs::is_empty(whole, absent))) {
    throw UsageError(
        fmt::format("--save '{}' cannot be written, as it is in use; name a file, or a new or empty folder",
                    path.string()));
  }
  const fs::path folder = names_folder(path) && is_there ? whole : whole.parent_path();
  if (!fs::is_directory(folder, absent) || access(folder.c_str(), W_OK) != 0) {
    throw UsageError(fmt::format(
        "--save '{}' cannot be written; name a file in a folder that exists and is writable", path.string()));
  }
}

void require_form_to_save(const std::filesystem::path& path, const OpenWorkload& opened) {
  if (!names_folder(path) || !opened.hub_source.empty()) return;
  if (opened.hub_model == nullptr) {
    throw UsageError(
        fmt::format("--save '{}' cannot be written: a folder is for transformers, which has no model '{}'. "
                    "Name a .safetensors file.",
                    path.string(), opened.model.name));
  }
  static_cast<void>(opened.hub_model->hub_config());
}

void save_model(const std::filesystem::path& path, const Weights& weights, const OpenWorkload& opened) {
  if (!names_folder(path)) return save_safetensors(path, weights);
  std::filesystem::create_directories(path);
  save_safetensors(path / "model.safetensors", weights, opened.hub_model);
  try {
    if (opened.hub_model != nullptr)
      write_whole_file(path / "config.json", opened.hub_model->hub_config() + "\n");
    std::vector<std::string> arguments{"complete", path, tokenizer_of(opened.data)};
    std::ranges::copy(opened.hub_source, std::back_inserter(arguments));
    PythonHelper("hub", arguments).finish();
  } catch (const std::exception& error) {
    throw std::runtime_error(
        fmt::format("--save '{}' has the weights, but lacks other files: {}", path.string(), error.what()));
  }
}

}  // namespace locogym
