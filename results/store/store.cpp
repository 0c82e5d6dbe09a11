#include "results/store/store.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include "harness/base/process_identity.hpp"
#include "harness/network/trace.hpp"
#include "locogym/error.hpp"
#include "results/store/migration.hpp"
#include "results/store/records.hpp"
#include "results/store/schema.hpp"

namespace locogym::results {

Store Store::open(const std::filesystem::path& path) {
  std::error_code ignored;
  if (!std::filesystem::exists(path, ignored)) {
    throw UsageError(fmt::format(
        "database '{}' does not exist; `locogym run` creates it, or name another with --db", path.string()));
  }
  const std::filesystem::path file = std::filesystem::canonical(path);
  const bool is_archive = access(file.parent_path().c_str(), W_OK) != 0 &&
                          !std::filesystem::exists(file.string() + "-wal", ignored);
  return Store(Database(path, is_archive ? Database::Access::archive : Database::Access::write));
}

Store Store::open_or_create(const std::filesystem::path& path) {
  Store store(Database(path, Database::Access::create));
  store.require_writable();
  return store;
}

Store::Store(Database database) : database_(std::move(database)), is_read_only_(database_.is_read_only()) {
  migrate(database_, migrations());
  configure();
  if (!is_read_only_) mark_dead_runs();
}

void Store::require_writable() const {
  if (!is_read_only_) return;
  throw UsageError(
      fmt::format("database '{}' is read-only. It and its folder must exist and be writable; or name another "
                  "file with --db.",
                  database_.path().string()));
}

void Store::configure() {
  database_.execute("PRAGMA foreign_keys = ON");
  // With a write-ahead log NORMAL never corrupts the file; a power cut can lose only the last commits.
  if (database_.value("PRAGMA journal_mode") == "wal") database_.execute("PRAGMA synchronous = NORMAL");
}

void Store::rescue_if_moved() {
  if (!database_.has_moved()) return;
  const std::filesystem::path lost = database_.path();
  const std::filesystem::path name = fmt::format("{}-rescued-{}.db", lost.stem().string(), getpid());
  const std::filesystem::path beside = lost.parent_path() / name;
  const bool has_folder = access((lost.parent_path() / ".").c_str(), W_OK) == 0;
  database_.continue_in_copy(has_folder ? beside : std::filesystem::temp_directory_path() / name);
  configure();
  rescue_notice_ = fmt::format(
      "database '{}' was removed or renamed while in use. All of it was saved, and now lies in '{}'",
      lost.string(), database_.path().string());
}

void Store::require_in_place() {
  rescue_if_moved();
  if (rescue_notice_) throw StoreError(*rescue_notice_);
}

void Store::mark_dead_runs() {
  for (const Json& run : database_.rows("SELECT id, owner FROM run_rows WHERE status = 'running'")) {
    const auto owner = run["owner"].get<std::string>();
    if (!has_ended(owner)) continue;
    database_.execute(
        "UPDATE run_rows SET status = 'interrupted', message = 'its process was killed' "
        "WHERE id = ? AND owner = ? AND status = 'running'",
        {run["id"].get<int64_t>(), owner});
  }
}

Json Store::whole_row(Json run) {
  for (const char* column : {"config", "environment"})
    run[column] = Json::parse(run[column].get<std::string>());
  if (!is_live(run["config"])) return run;
  for (Json& live : database_.rows("SELECT * FROM live_runs WHERE run_id = ?", {run["id"].get<int64_t>()})) {
    live.erase("run_id");
    live["steps_by_node"] = Json::parse(live["steps_by_node"].get<std::string>());
    run.update(live);
  }
  return run;
}

Json Store::run(int64_t id) {
  Json found = database_.rows("SELECT * FROM runs WHERE id = ?", {id});
  if (found.empty()) {
    throw UsageError(fmt::format("database '{}' has no run {}; `locogym runs` lists those that it has",
                                 database_.path().string(), id));
  }
  return whole_row(std::move(found[0]));
}

Json Store::metrics(const Json& run) {
  Json found = Json::object();
  if (run["status"] != "finished") return found;
  database_.for_each(
      "SELECT name, value FROM curves WHERE run_id = ? AND name GLOB ? AND node = ? AND step = ?",
      {run["id"].get<int64_t>(), fmt::format("{}*", kValidationPrefix), kMeanReplica,
       run["steps"].get<int64_t>()},
      [&](const Json& row) { found[row["name"].get<std::string>()] = row["value"]; });
  return found;
}

Json Store::runs(int64_t after_id, int64_t most) {
  Json all = Json::array();
  database_.for_each("SELECT * FROM runs WHERE id > ? ORDER BY id LIMIT ?", {after_id, most},
                     [&](Json run) { all.push_back(whole_row(std::move(run))); });
  return all;
}

std::vector<int64_t> Store::runs_of_no_suite() {
  std::vector<int64_t> ids;
  database_.for_each(
      "SELECT id FROM runs "
      "EXCEPT SELECT run_id FROM trials JOIN run_rows r ON r.id = run_id AND r.label = entry "
      "EXCEPT SELECT run_id FROM secret_runs",
      {}, [&](const Json& run) { ids.push_back(run["id"]); });
  return ids;
}

Json Store::evaluations(const Json& run) {
  if (is_live(run["config"])) {
    return database_.rows(
        "SELECT * FROM live_evaluations WHERE run_id = ? AND sim_seconds <= ? ORDER BY number",
        {run["id"].get<int64_t>(), run.value("sim_seconds", 0.0)});
  }
  return database_.rows("SELECT * FROM evaluations WHERE run_id = ? AND step <= ? ORDER BY step",
                        {run["id"].get<int64_t>(), run["steps"].get<int64_t>()});
}

Json Store::without_overtime(Json run) {
  if (run["status"] != "finished") return run;
  if (is_live(run["config"])) {
    if (!run["config"].contains("overtime")) return run;
    run.update(database_
                   .rows("SELECT step AS steps, val_loss, val_accuracy, node0_loss, drift, wire_bytes, "
                         "merge_bytes, goodput FROM live_evaluations WHERE run_id = ? AND sim_seconds = ?",
                         {run["id"].get<int64_t>(), run["config"]["duration"].get<double>()})
                   .at(0));
    return run;
  }
  if (run["steps"] == run["planned_steps"]) return run;
  run.update(
      database_
          .rows("SELECT step AS steps, val_loss, val_accuracy, node0_loss, drift, wire_bytes, merge_bytes "
                "FROM evaluations WHERE run_id = ? AND step = ?",
                {run["id"].get<int64_t>(), run["planned_steps"].get<int64_t>()})
          .at(0));
  return run;
}

Json Store::traffic_by_operation(int64_t id) {
  return database_.rows(
      "SELECT operation, sum(calls) AS calls, sum(bytes) AS bytes FROM traffic WHERE run_id = ? GROUP BY "
      "operation",
      {id});
}

std::vector<std::string> Store::columns_of(const std::string& view) {
  std::vector<std::string> names;
  database_.for_each("SELECT name FROM pragma_table_info(?)", {view},
                     [&](const Json& column) { names.push_back(column["name"]); });
  return names;
}

void Store::for_each_row(const std::string& view, const std::vector<int64_t>& ids,
                         const std::function<void(Json)>& visit) {
  if (std::ranges::count(kRunViews, view) == 0)
    throw UsageError(fmt::format("there is no view '{}' of runs", view));
  database_.for_each(
      fmt::format("SELECT * FROM {} WHERE ?1 = '[]' OR {} IN (SELECT value FROM json_each(?1))", view,
                  view == "runs" ? "id" : "run_id"),
      {Json(ids).dump()}, visit);
}

std::vector<std::string> Store::trace(int64_t id) { return run_with_trace(id).second; }

std::pair<Json, std::vector<std::string>> Store::run_with_trace(int64_t id) {
  Json row_of_run = run(id);
  std::vector<std::string> events(row_of_run["nodes"].get<size_t>());
  database_.for_each("SELECT events FROM trace_rows WHERE run_id = ? AND last_step <= ? ORDER BY last_step",
                     {id, row_of_run["steps"].get<int64_t>()}, [&](const Json& row) {
                       unpack_trace(row["events"].get_ref<const std::string&>(), events);
                     });
  return {std::move(row_of_run), std::move(events)};
}

}  // namespace locogym::results
