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
namespace {

Json with_parsed_columns(Json run) {
  for (const char* column : {"config", "environment"})
    run[column] = Json::parse(run[column].get<std::string>());
  return run;
}

// SQLite notices damage only in the pages that it reads. A file small enough for it to cost nothing is
// read whole, so that a damaged one is not written to.
void require_sound_pages(Database& database) {
  constexpr uintmax_t kLargestChecked = 32'000'000;
  std::error_code unknown;
  if (std::filesystem::file_size(database.path(), unknown) > kLargestChecked) return;
  if (database.value("PRAGMA quick_check(1)") == "ok") return;
  throw UsageError(
      fmt::format("database '{}' is damaged, and was left as it is. Restore a copy, try sqlite3's .recover, "
                  "or name another file with --db.",
                  database.path().string()));
}

}  // namespace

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
  return Store(Database(path, Database::Access::create));
}

Store::Store(Database database) : database_(std::move(database)) {
  migrate(database_, migrations());
  require_sound_pages(database_);
  // In WAL mode NORMAL never corrupts the file; a power cut can lose only the last commits.
  database_.execute_script("PRAGMA foreign_keys = ON; PRAGMA synchronous = NORMAL");
  if (!database_.is_read_only()) mark_dead_runs();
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

Json Store::run(int64_t id) {
  Json found = database_.rows("SELECT * FROM runs WHERE id = ?", {id});
  if (found.empty()) {
    throw UsageError(fmt::format("database '{}' has no run {}; `locogym runs` lists those that it has",
                                 database_.path().string(), id));
  }
  return with_parsed_columns(std::move(found[0]));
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

Json Store::runs() {
  Json all = Json::array();
  database_.for_each("SELECT * FROM runs ORDER BY id", {},
                     [&](Json run) { all.push_back(with_parsed_columns(std::move(run))); });
  return all;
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
