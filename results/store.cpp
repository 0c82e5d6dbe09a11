#include "results/store.hpp"

#include <fmt/format.h>

#include <chrono>
#include <thread>

#include "results/errors.hpp"
#include "results/process_identity.hpp"
#include "results/schema.hpp"
#include "results/trace.hpp"

namespace locogym::results {
namespace {

Json with_parsed_columns(Json run) {
  for (const char* column : {"config", "environment"})
    run[column] = Json::parse(run[column].get<std::string>());
  return run;
}

// When several processes make this switch at once, SQLite refuses some without waiting.
void switch_to_wal(Database& database) {
  for (int attempts_left = 200;; --attempts_left) {
    try {
      database.execute("PRAGMA journal_mode = WAL");
      return;
    } catch (const StoreError&) {
      if (attempts_left == 0) throw;
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
  }
}

}  // namespace

Store Store::open(const std::filesystem::path& path) {
  std::error_code ignored;
  if (!std::filesystem::exists(path, ignored)) {
    throw InputError(fmt::format(
        "database '{}' does not exist; `locogym run` creates it, or name another with --db", path.string()));
  }
  return Store(Database(path, Database::Access::write));
}

Store Store::open_or_create(const std::filesystem::path& path) {
  return Store(Database(path, Database::Access::create));
}

Store::Store(Database database) : database_(std::move(database)) {
  if (checked_version() < std::ssize(migrations())) upgrade();
  // In WAL mode NORMAL never corrupts the file; a power cut can lose only the last commits.
  database_.execute_script("PRAGMA foreign_keys = ON; PRAGMA synchronous = NORMAL");
  if (!database_.is_read_only()) mark_dead_runs();
}

int64_t Store::checked_version() {
  const Json header = database_.rows(
      "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema) AS objects "
      "FROM pragma_application_id, pragma_user_version")[0];
  const auto version = header["user_version"].get<int64_t>();
  const bool is_blank = header["application_id"] == 0 && header["objects"] == 0 && version == 0;
  if (!is_blank && (header["application_id"] != kApplicationId || version < 1)) {
    throw InputError(
        fmt::format("'{}' is another program's database. It was left as it is; name another with --db.",
                    database_.path().string()));
  }
  if (version > std::ssize(migrations())) {
    throw InputError(
        fmt::format("database '{}' has format version {}, and this locogym reads up to {}. "
                    "Upgrade locogym, or name another file with --db.",
                    database_.path().string(), version, migrations().size()));
  }
  return version;
}

void Store::upgrade() {
  switch_to_wal(database_);
  database_.transaction([&] {
    // Asked again under the lock: another process may have got here first.
    for (const std::string_view sql : migrations().subspan(checked_version())) database_.execute_script(sql);
    database_.execute_script(fmt::format("PRAGMA application_id = {}; PRAGMA user_version = {}",
                                         kApplicationId, migrations().size()));
  });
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
    throw InputError(fmt::format("database '{}' has no run {}; `locogym runs` lists those that it has",
                                 database_.path().string(), id));
  }
  return with_parsed_columns(std::move(found[0]));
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
