#include "harness/run/resumption.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "harness/plugins/loader.hpp"

namespace locogym {

CheckpointFolder checkpoints_of(results::Store& store, int64_t id) {
  return {store.database().path(), id, store.run(id)["started_at"].get<std::string>()};
}

Resumption find_resumption(results::Store& store, int64_t id, bool force, const Warn& warn) {
  const Json run = store.run(id);
  if (run["status"] == "diverged") {
    throw UsageError(
        fmt::format("run {} diverged, and would again; start a new run with other settings", id));
  }
  if (run["status"] == "running" && !force) {
    throw UsageError(fmt::format(
        "run {} is still running, or ended unseen on another machine. If you are sure that it has "
        "ended, add --force.",
        id));
  }
  const CheckpointFolder folder = checkpoints_of(store, id);
  for (const int64_t step : folder.steps()) {
    try {
      // A power cut can cost the database its last commits.
      if (step > run["steps"]) throw DamagedCheckpoint("the database ends before it");
      const auto checkpoint = std::make_shared<CheckpointReader>(folder.file_for(step));
      if (checkpoint->header().value("/mileage/steps"_json_pointer, int64_t{-1}) != step) {
        throw DamagedCheckpoint("it is of another step than its name says");
      }
      return {id, checkpoint->header(), checkpoint};
    } catch (const DamagedCheckpoint& damage) {
      warn(fmt::format("checkpoint '{}' is damaged: {}. Trying the one before.",
                       folder.file_for(step).string(), damage.what()));
    }
  }
  throw UsageError(
      fmt::format("run {} has no usable checkpoint in '{}'. Start it anew, with --checkpoint-every K.", id,
                  folder.path().string()));
}

void require_same_run(const Resumption& resumption, const results::RunDescription& description,
                      const Warn& warn) {
  const Json& saved = resumption.header;
  const auto changed = [&](const std::string& what) {
    return UsageError(fmt::format(
        "run {} cannot be resumed: {} has changed since its checkpoint. Put it back, or start a new run.",
        resumption.id, what));
  };
  if (saved.at("data_hash") != description.data_hash) throw changed("the data");
  // A later release may record more settings, whose defaults keep old runs as they were.
  const Json before = saved.at("config").flatten();
  const Json now = Json::parse(dump(description.config)).flatten();
  for (const auto& [key, value] : before.items()) {
    if (!value.is_null() && now.value(key, Json()) != value) throw changed("the setting " + key.substr(1));
  }
  if (before.size() < now.size() && saved.at("config").at("strategy") != description.config["strategy"] &&
      saved.at("plugin_hash") == description.plugin_hash) {
    throw changed("the strategy's file");
  }
  const std::string model_hash = description.environment["model_hash"];
  for (const auto& [part, hash] : {std::pair{"plugin", description.plugin_hash}, {"model", model_hash}}) {
    if (saved.at(std::string(part) + "_hash") == hash) continue;
    const bool is_builtin =
        std::ranges::any_of(builtin_plugins(), [&](const PluginLibrary* own) { return own->sha256 == hash; });
    if (!is_builtin) throw changed(fmt::format("the {}'s file", part));
    warn(
        fmt::format("run {} was started by another build of the built-in {}; the last bits may differ from "
                    "an unbroken run's.",
                    resumption.id, part));
  }
}

}  // namespace locogym
