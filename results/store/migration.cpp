#include "results/store/migration.hpp"

#include <fmt/format.h>

#include <chrono>
#include <thread>

#include "locogym/error.hpp"
#include "results/store/schema.hpp"

namespace locogym::results {
namespace {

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

int64_t checked_version(Database& database, int64_t latest) {
  const Json header = database.rows(
      "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema) AS objects "
      "FROM pragma_application_id, pragma_user_version")[0];
  const auto version = header["user_version"].get<int64_t>();
  const bool is_blank = header["application_id"] == 0 && header["objects"] == 0 && version == 0;
  if (!is_blank && (header["application_id"] != kApplicationId || version < 1)) {
    throw UsageError(
        fmt::format("'{}' is another program's database. It was left as it is; name another with --db.",
                    database.path().string()));
  }
  if (version > latest) {
    throw UsageError(
        fmt::format("database '{}' has format version {}, and this locogym reads up to {}. "
                    "Upgrade locogym, or name another file with --db.",
                    database.path().string(), version, latest));
  }
  return version;
}

}  // namespace

void migrate(Database& database, std::span<const std::string_view> steps) {
  if (checked_version(database, std::ssize(steps)) == std::ssize(steps)) return;
  switch_to_wal(database);
  database.transaction([&] {
    // Asked again under the lock: another process may have got here first.
    for (const std::string_view sql : steps.subspan(checked_version(database, std::ssize(steps))))
      database.execute_script(sql);
    database.execute_script(
        fmt::format("PRAGMA application_id = {}; PRAGMA user_version = {}", kApplicationId, steps.size()));
  });
}

}  // namespace locogym::results
