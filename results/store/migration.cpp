#include "results/store/migration.hpp"

#include <fmt/format.h>

#include "locogym/error.hpp"
#include "results/store/journal.hpp"
#include "results/store/schema.hpp"

namespace locogym::results {
namespace {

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

void require_sound(Database& database, std::string_view check) {
  if (database.value(check) == "ok") return;
  throw UsageError(
      fmt::format("database '{}' is damaged, and was left as it is. Restore a copy, try sqlite3's .recover, "
                  "or name another file with --db.",
                  database.path().string()));
}

}  // namespace

void migrate(Database& database, std::span<const std::string_view> steps) {
  // SQLite notices damage only in the pages that it reads. A file small enough for it to cost nothing is
  // read whole, so that a damaged one is not written to; and so is any that is about to be migrated.
  constexpr uintmax_t kLargestChecked = 32'000'000;
  const int64_t version = checked_version(database, std::ssize(steps));
  if (std::error_code unknown; version < std::ssize(steps)) {
    require_sound(database, "PRAGMA integrity_check(1)");
  } else if (std::filesystem::file_size(database.path(), unknown) <= kLargestChecked) {
    require_sound(database, "PRAGMA quick_check(1)");
  }
  if (!database.is_read_only()) choose_journal(database, /*is_new=*/version == 0);
  if (version == std::ssize(steps)) return;
  if (database.is_read_only()) database.continue_in_copy("");
  database.transaction([&] {
    // Asked again under the lock: another process may have got here first.
    for (const std::string_view sql : steps.subspan(checked_version(database, std::ssize(steps))))
      database.execute_script(sql);
    database.execute_script(
        fmt::format("PRAGMA application_id = {}; PRAGMA user_version = {}", kApplicationId, steps.size()));
  });
}

}  // namespace locogym::results
