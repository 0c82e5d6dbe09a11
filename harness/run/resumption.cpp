#include "harness/run/resumption.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "harness/base/messages.hpp"
#include "harness/plugins/compiler.hpp"
#include "harness/run/former_source_hash.hpp"
#include "locogym/error.hpp"

namespace locogym {

namespace {

// The first that `later` has otherwise than `earlier`. A later release may record more settings, whose
// defaults keep old runs as they were.
std::optional<std::string> changed_setting(const Json& earlier, const Json& later) {
  const Json before = earlier.flatten();
  const Json now = Json::parse(dump(later)).flatten();
  for (const auto& [key, value] : before.items()) {
    if (!value.is_null() && now.value(key, Json()) != value) return key.substr(1);
  }
  return std::nullopt;
}

// Checkpoints lie beside the database under its name. If it has been renamed, the run's are moved to the new
// name from a neighbouring folder whose database is gone.
void claim_orphaned_checkpoints(const CheckpointFolder& folder, const Json& run) {
  namespace fs = std::filesystem;
  const fs::path home = folder.path().parent_path();
  std::error_code absent;
  for (const fs::path& other : fs::directory_iterator(home.parent_path(), absent)) {
    const std::string name = other.string();
    if (!name.ends_with(CheckpointFolder::kSuffix) ||
        fs::exists(name.substr(0, name.size() - CheckpointFolder::kSuffix.size()), absent))
      continue;
    // Another database's run may have had the same number, and have begun in the same second.
    const CheckpointFolder orphan(other / folder.path().filename());
    const auto is_of_this_run = [&](int64_t step) {
      try {
        const Json header = CheckpointReader(orphan.file_for(step)).header();
        return header["data_hash"] == run["data_hash"] && !changed_setting(run["config"], header["config"]);
      } catch (const DamagedCheckpoint&) {
        return false;
      }
    };
    if (std::ranges::none_of(orphan.steps(), is_of_this_run)) continue;
    fs::create_directories(home);
    fs::rename(orphan.path(), folder.path());
    fs::remove(other, absent);  // if it is now empty
    print_message(fmt::format("found the checkpoints in '{}', and moved them to '{}'", name, home.string()));
    return;
  }
}

UsageError changed_since(const Resumption& resumption, const std::string& what) {
  return UsageError(fmt::format(
      "run {} cannot be resumed: {} has changed since its checkpoint. Put it back, or start a new run.",
      resumption.id, what));
}

// `word` names the part in messages, and in the header's key for its hash.
void require_same_code(const Resumption& resumption, const std::string& part, const std::string& word,
                       const Code& code) {
  const Json& saved = resumption.header;
  const std::string hash_then = saved.value(word + "_hash", code.sha256);
  if (code.revision) {
    if (saved.value(Json::json_pointer("/code/" + part + "/revision"), 1) != code.revision) {
      print_warning(
          fmt::format("run {} was started by a former revision of the built-in {}, and will match neither.",
                      resumption.id, part));
    } else if (hash_then != code.sha256) {
      print_warning(
          fmt::format("run {} was started by another build of the built-in {}; the last bits may differ from "
                      "an unbroken run's.",
                      resumption.id, word));
    }
    return;
  }
  if (!saved.contains("code")) {
    if (part == "data") return;  // which was known by its content alone
    const bool is_source = form_of(code.file) != Form::library;
    if (hash_then ==
        (is_source ? former_source_hash(code.file, read_source(code.file, "source file"), code.sandboxed)
                   : code.sha256))
      return;
    throw changed_since(resumption, fmt::format("the {}'s file", word));
  }
  const Json& then = saved["code"][part];
  if (then.value("sha256", "") != code.sha256)
    throw changed_since(resumption, fmt::format("the {}'s file", word));
  for (const std::string& name : code.changed_among(then["files"])) {
    if (is_source_file(code, name))
      throw changed_since(resumption, fmt::format("'{}', a part of the {}'s file,", name, word));
    print_warning(
        fmt::format("'{}', which run {} read, has changed since its checkpoint.", name, resumption.id));
  }
}

}  // namespace

CheckpointFolder checkpoints_of(results::Store& store, int64_t id) {
  return {store.database().path(), id, store.run(id)["started_at"].get<std::string>()};
}

Resumption find_resumption(results::Store& store, int64_t id, bool force) {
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
  if (folder.steps().empty()) claim_orphaned_checkpoints(folder, run);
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
      print_warning(fmt::format("checkpoint '{}' is damaged: {}. Trying the one before.",
                                folder.file_for(step).string(), damage.what()));
    }
  }
  throw UsageError(
      fmt::format("run {} has no usable checkpoint in '{}', or in a neighbouring folder of a database that "
                  "is gone. If the database was moved or copied, move its folder NAME-checkpoints to match. "
                  "A run that took none must start anew, with --checkpoint-every K.",
                  id, folder.path().string()));
}

void require_same_run(const Resumption& resumption, const results::RunDescription& description,
                      const RunCode& code) {
  const Json& saved = resumption.header;
  if (saved.at("data_hash") != description.data_hash) throw changed_since(resumption, "the data");
  if (const auto key = changed_setting(saved.at("config"), description.config))
    throw changed_since(resumption, "the setting " + *key);
  const bool has_grown = saved.at("config").flatten().size() < description.config.flatten().size();
  if (has_grown && saved.at("config").at("strategy") != description.config["strategy"] &&
      saved.at("plugin_hash") == description.plugin_hash) {
    throw changed_since(resumption, "the strategy's file");
  }
  require_same_code(resumption, "strategy", "plugin", code.at("strategy"));
  require_same_code(resumption, "model", "model", code.at("model"));
  require_same_code(resumption, "data", "data set", code.at("data"));
}

}  // namespace locogym
