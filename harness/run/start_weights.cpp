#include "harness/run/start_weights.hpp"

#include <fmt/format.h>

#include <set>

#include "datasets/downloading/hub.hpp"
#include "harness/base/json_input.hpp"
#include "harness/base/messages.hpp"
#include "harness/checkpoint/safetensors.hpp"
#include "harness/plugins/compiler.hpp"
#include "locogym/files.hpp"
#include "locogym/hash.hpp"

namespace locogym {
namespace {

std::vector<std::filesystem::path> shards_in(const std::filesystem::path& index_file) {
  const Json index = read_json(index_file, "--init file");
  std::set<std::filesystem::path> shards;
  const Json map = index.is_object() ? index.value("weight_map", Json()) : Json();
  for (const Json& name : map) {
    if (name.is_string()) shards.insert(index_file.parent_path() / name.get<std::string>());
  }
  if (shards.empty())
    throw UsageError(fmt::format("--init file '{}' has no weight_map; copy it again", index_file.string()));
  return {shards.begin(), shards.end()};
}

std::vector<std::filesystem::path> checkpoint_files(const std::filesystem::path& init) {
  std::error_code absent;
  if (init.string().ends_with(".index.json")) return shards_in(init);
  if (!std::filesystem::is_directory(init, absent)) return {init};
  if (std::filesystem::exists(init / "model.safetensors", absent)) return {init / "model.safetensors"};
  if (const auto index = init / "model.safetensors.index.json"; std::filesystem::exists(index, absent))
    return shards_in(index);
  throw UsageError(fmt::format(
      "--init folder '{0}' has neither model.safetensors nor model.safetensors.index.json. Name its file; "
      "--model hf:{0} also reads pytorch_model.bin.",
      init.string()));
}

// One file keeps its own hash.
std::string hash_of_files(const std::vector<std::filesystem::path>& files) {
  if (files.size() == 1) return hash_of_file(files.front());
  Sha256 hash;
  for (const std::filesystem::path& file : files) hash.add(hash_of_file(file));
  return hash.hex();
}

// A run's own settings may have that name too.
bool is_of_transformers(const std::filesystem::path& config) {
  std::error_code absent;
  return std::filesystem::exists(config, absent) &&
         read_bytes(config, "configuration").find("\"model_type\"") != std::string::npos;
}

void require_same_network(const std::filesystem::path& file, const HubModel& model, const RunConfig& config,
                          const std::string& source) {
  const std::string opening =
      fmt::format("--init '{}' is another network than --model {}", config.init, config.model.text());
  Settings changes;
  try {
    changes = model.changes_to_match(dump(read_json(file, "configuration")));
  } catch (const UsageError& error) {
    throw UsageError(
        fmt::format("{}: its config.json {}. Train it with --model hf:{}.", opening, error.what(), source));
  } catch (const std::exception& error) {
    throw UsageError(fmt::format("'{}' is malformed: {}. Copy it again.", file.string(), error.what()));
  }
  if (changes.empty()) return;
  const auto vocabulary = changes.extract("vocabulary");
  std::string remedies;
  if (!changes.empty()) {
    changes.merge(Settings(config.model.settings));
    remedies = fmt::format(" Give --model {}.", Spec{config.model.name, changes}.text());
  }
  if (vocabulary) {
    remedies += fmt::format(
        " It has {0} tokens, and the data another number: give text the option tokenizer={1}, "
        "and tokens or a smaller tokenizer vocabulary={0}.",
        vocabulary.mapped(), source);
  }
  throw UsageError(fmt::format("{}, by its config.json.{}", opening, remedies));
}

}  // namespace

std::string hash_of_start_weights(const std::filesystem::path& init) {
  return hash_of_files(checkpoint_files(init));
}

std::string load_start_weights(const RunConfig& config, const OpenWorkload& opened, const Weights& weights) {
  const bool is_on_hub = form_of(config.init) == Form::hub;
  const std::string source = config.init.substr(is_on_hub ? kHubPrefix.size() : 0);
  const std::filesystem::path init = is_on_hub ? datasets::locate_on_hub(source, datasets::HubParts::weights)
                                               : std::filesystem::path(source);
  const std::vector<std::filesystem::path> files = checkpoint_files(init);

  // A file of another name may lie beside any model's configuration.
  const std::filesystem::path folder = files.front().has_parent_path() ? files.front().parent_path() : ".";
  const std::string whole = is_on_hub ? source : (folder / "").string();
  const bool has_config =
      files.front().filename().string().starts_with("model") && is_of_transformers(folder / "config.json");
  if (opened.hub_model != nullptr && has_config)
    require_same_network(folder / "config.json", *opened.hub_model, config, whole);

  LoadedLayout found;
  try {
    found = load_safetensors(files, weights, opened.hub_model);
  } catch (const UsageError& error) {
    if (opened.hub_source.empty() || !has_config) throw;
    throw UsageError(
        fmt::format("{}\nTo start from a folder of transformers, give --model hf:{}", error.what(), whole));
  }
  if (found.may_be_from_hub && !has_config) {
    print_once(
        fmt::format("--init '{}' has no config.json beside it, so only its shapes are checked. The model's "
                    "other options must be those that it was trained with{}.",
                    config.init, found.is_transposed ? ", such as gelu=tanh for GPT-2" : ""));
  }
  if (found.unused_positions > 0) {
    print_once(fmt::format("--init '{}' has {} positions beyond the model's context, which are left out",
                           config.init, found.unused_positions));
  }
  return hash_of_files(files);
}

}  // namespace locogym
