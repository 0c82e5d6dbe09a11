#include "harness/host/hub_workload.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "datasets/downloading/hub.hpp"
#include "harness/base/installation.hpp"
#include "harness/base/json_input.hpp"
#include "harness/base/messages.hpp"
#include "harness/host/python_workload.hpp"
#include "harness/plugins/run_data.hpp"
#include "locogym/hash.hpp"

namespace locogym {
namespace {

// Raise it whenever the same model and options come to give other results.
constexpr int kHubRevision = 1;
constexpr int kUsualContext = 128;

std::vector<std::filesystem::path> files_ending(const std::filesystem::path& folder,
                                                std::initializer_list<std::string_view> endings) {
  std::vector<std::filesystem::path> files;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    if (std::ranges::any_of(endings, [&](std::string_view ending) { return name.ends_with(ending); }))
      files.push_back(entry.path());
  }
  std::ranges::sort(files);
  return files;
}

std::vector<std::filesystem::path> weight_files(const std::filesystem::path& folder) {
  std::vector<std::filesystem::path> files = files_ending(folder, {".safetensors"});
  if (!files.empty()) return files;
  files = files_ending(folder, {".bin"});
  std::erase_if(files,
                [](const auto& file) { return !file.filename().string().starts_with("pytorch_model"); });
  return files;
}

bool has_tokenizer(const std::filesystem::path& folder) {
  return !files_ending(folder, {"tokenizer.json", "vocab.json", "vocab.txt", ".model"}).empty();
}

int usual_context(const Json& config) {
  for (const char* key : {"max_position_embeddings", "n_positions", "max_seq_len", "max_target_positions"}) {
    if (config.contains(key) && config[key].is_number_unsigned() && config[key] > 0)
      return static_cast<int>(std::min<uint64_t>(config[key].get<uint64_t>(), kUsualContext));
  }
  return config.contains("text_config") ? usual_context(config["text_config"]) : kUsualContext;
}

bool read_pretrained(Options& options, bool fallback) {
  return options.flag("pretrained", fallback, "start from its weights, and not from its configuration alone");
}

int read_context(Options& options, int fallback) {
  return options.positive("context", fallback, "tokens a sample");
}

Json read_changes(Options& options, const Spec& model) {
  constexpr std::string_view kGroup = "config.";
  Json changes = Json::object();
  for (const auto& [key, value] : model.settings) {
    if (key.starts_with(kGroup))
      changes[key.substr(kGroup.size())] = options.text(key, "", "in its configuration");
  }
  return changes;
}

}  // namespace

Provenance describe_hub_model(const Spec& spec) {
  Options options(fmt::format("model '{}'", spec.name), spec.settings);
  read_pretrained(options, true);
  read_context(options, kUsualContext);
  read_changes(options, spec);
  options.text("config.KEY", "", "any value of its configuration, as config.n_layer=2");
  options.finish();
  return {spec.name, options.declared(), {}};
}

OpenWorkload open_hub_workload(const RunConfig& config) {
  namespace fs = std::filesystem;
  const Spec& spec = config.model;
  describe_hub_model(spec);  // so that a misspelt option downloads nothing
  const std::string source = spec.name.substr(kHubPrefix.size());
  std::error_code absent;
  const bool lacks_weights = fs::is_directory(source, absent) && weight_files(source).empty();

  Options options(fmt::format("model '{}'", spec.name), spec.settings);
  const bool is_pretrained = read_pretrained(options, !lacks_weights);
  if (lacks_weights && is_pretrained)
    options.refuse("pretrained", "needs model.safetensors or its shards in that folder; copy them there");
  const fs::path folder = datasets::locate_on_hub(
      source, is_pretrained ? datasets::HubParts::weights : datasets::HubParts::settings);
  if (!fs::exists(folder / "config.json", absent))
    throw UsageError(
        fmt::format("model '{}' has no config.json; give a folder that save_pretrained wrote", spec.name));
  if (lacks_weights && !options.given("pretrained")) {
    if (!files_ending(folder, {".index.json"}).empty())
      throw UsageError(
          fmt::format("model '{}' has an index of shards, and none of them; copy them there", spec.name));
    print_once(fmt::format("model '{}' has no weights, so it starts from its configuration", spec.name));
  }
  const int context =
      read_context(options, usual_context(read_json(folder / "config.json", "configuration")));
  const std::string changes = dump(read_changes(options, spec));
  options.finish();

  Spec data = config.data;
  if (data_takes(data, "tokenizer") && !data.settings.contains("tokenizer")) {
    if (has_tokenizer(folder)) {
      data.settings["tokenizer"] = source;
    } else {
      print_once(
          fmt::format("model '{}' has no tokenizer, so it reads text as bytes; the data's option "
                      "tokenizer=NAME gives it one",
                      spec.name));
    }
  }

  // It is known by what it is made of.
  Sha256 identity;
  identity.add(fmt::format("{} {}", kHubRevision, hash_of_file(folder / "config.json")));
  for (const fs::path& file : is_pretrained ? weight_files(folder) : std::vector<fs::path>())
    identity.add(hash_of_file(file));

  PythonFile file(Installation::python_packages() / "locogym/hub/causal_lm.py", "MODEL", /*sandbox=*/false);
  file.load.head.update(
      {{"name", spec.name},
       {"keywords",
        {{"folder", folder}, {"tokens", context}, {"pretrained", is_pretrained}, {"changes", changes}}}});
  const Code code{.sha256 = identity.hex(), .file = folder / "config.json"};
  OpenWorkload opened = open_python_workload(
      config,
      {.file = file, .provenance = {spec.name, options.declared(), code}, .data = data, .is_own = true});
  opened.hub_source = {folder, changes};
  return opened;
}

}  // namespace locogym
