#include "results/store/sqlite.hpp"

#include <fmt/format.h>
#include <sqlite3.h>

#include "locogym/error.hpp"

namespace locogym::results {
namespace {

constexpr int kLockWaitMilliseconds = 60'000;

std::string immutable_uri(std::string_view path) {
  std::string uri = "file://";
  for (const unsigned char c : path) uri += c == '/' ? "/" : fmt::format("%{:02X}", c);
  return uri + "?immutable=1";
}

int bind_value(sqlite3_stmt* statement, int index, const SqlValue& value) {
  // SQLite takes a null pointer, which an empty view may hold, for NULL.
  const auto start = [](std::string_view bytes) { return bytes.empty() ? "" : bytes.data(); };  // NOLINT
  if (const auto* integer = std::get_if<int64_t>(&value))
    return sqlite3_bind_int64(statement, index, *integer);
  if (const auto* real = std::get_if<double>(&value)) return sqlite3_bind_double(statement, index, *real);
  if (const auto* text = std::get_if<std::string_view>(&value)) {
    return sqlite3_bind_text64(statement, index, start(*text), text->size(), nullptr, SQLITE_UTF8);
  }
  if (const auto* blob = std::get_if<Blob>(&value)) {
    return sqlite3_bind_blob64(statement, index, start(blob->bytes), blob->bytes.size(), nullptr);
  }
  return sqlite3_bind_null(statement, index);
}

Json column_value(sqlite3_stmt* statement, int column) {
  switch (sqlite3_column_type(statement, column)) {
    case SQLITE_NULL:
      return nullptr;
    case SQLITE_INTEGER:
      return sqlite3_column_int64(statement, column);
    case SQLITE_FLOAT:
      return sqlite3_column_double(statement, column);
    default:
      const auto* bytes = static_cast<const char*>(sqlite3_column_blob(statement, column));
      return bytes == nullptr ? std::string() : std::string(bytes, sqlite3_column_bytes(statement, column));
  }
}

}  // namespace

Database::Database(std::filesystem::path path, Access access)
    : path_(std::move(path)), connection_(nullptr, sqlite3_close_v2) {
  const bool is_archive = access == Access::archive;
  const int flags = is_archive ? SQLITE_OPEN_READONLY | SQLITE_OPEN_URI
                               : SQLITE_OPEN_READWRITE | (access == Access::create ? SQLITE_OPEN_CREATE : 0);
  // An absolute path, because SQLite gives names such as ":memory:" and "file:…" other meanings.
  const std::string name = path_.empty() ? path_ : std::filesystem::absolute(path_);
  sqlite3* connection = nullptr;
  const int status =
      sqlite3_open_v2((is_archive ? immutable_uri(name) : name).c_str(), &connection, flags, nullptr);
  connection_.reset(connection);
  check(status);
  sqlite3_busy_timeout(connection, kLockWaitMilliseconds);
}

bool Database::is_read_only() const { return sqlite3_db_readonly(connection_.get(), "main") == 1; }

bool Database::has_moved() const {
  int moved = 0;
  sqlite3_file_control(connection_.get(), "main", SQLITE_FCNTL_HAS_MOVED, &moved);
  return moved != 0;
}

void Database::continue_in_copy(const std::filesystem::path& copy) {
  Database next(copy, Access::create);
  sqlite3_backup* backup = sqlite3_backup_init(next.connection_.get(), "main", connection_.get(), "main");
  const int status = backup == nullptr ? SQLITE_ERROR : sqlite3_backup_step(backup, -1);
  sqlite3_backup_finish(backup);
  next.check(status);
  // A log left at the old name would be applied to whatever file is put there next.
  if (has_moved())
    sqlite3_wal_checkpoint_v2(connection_.get(), "main", SQLITE_CHECKPOINT_TRUNCATE, nullptr, nullptr);
  idle_statements_.clear();
  connection_ = std::move(next.connection_);
  if (!copy.empty()) path_ = copy;
}

void Database::check(int status) const {
  if (status == SQLITE_OK || status == SQLITE_ROW || status == SQLITE_DONE) return;
  const std::string cause =
      fmt::format("database '{}': {}", path_.string(), sqlite3_errmsg(connection_.get()));
  switch (status) {
    case SQLITE_CANTOPEN:
    case SQLITE_READONLY:
    case SQLITE_PERM:
      throw UsageError(cause + ". Its folder must exist and be writable; or name another file with --db.");
    case SQLITE_NOTADB:
      throw UsageError(cause + ". It was left as it is; name another file with --db.");
    case SQLITE_CORRUPT:
      throw UsageError(cause + ". Restore a copy, try sqlite3's .recover, or name another file with --db.");
    case SQLITE_FULL:
    case SQLITE_IOERR:
      throw StoreError(cause +
                       ". Free some space or name another file with --db; earlier results are intact.");
    case SQLITE_BUSY:
      throw StoreError(cause + ". Another program has held its write lock for a minute; close that one.");
    default:
      throw StoreError(cause);
  }
}

void Database::execute_script(std::string_view sql) {
  check(sqlite3_exec(connection_.get(), std::string(sql).c_str(), nullptr, nullptr, nullptr));
}

void Database::for_each(std::string_view sql, SqlValues values, const std::function<void(Json)>& visit) {
  // The statement leaves the cache while in use, so `visit` may run any query, and a throw finalises it.
  Statement statement(nullptr, sqlite3_finalize);
  if (const auto cached = idle_statements_.find(sql); cached != idle_statements_.end()) {
    statement = std::move(cached->second);
  }
  if (!statement) {
    sqlite3_stmt* prepared = nullptr;
    check(
        sqlite3_prepare_v2(connection_.get(), sql.data(), static_cast<int>(sql.size()), &prepared, nullptr));
    statement.reset(prepared);
  }
  int index = 0;
  for (const SqlValue& value : values) check(bind_value(statement.get(), ++index, value));
  int status = SQLITE_OK;
  while ((status = sqlite3_step(statement.get())) == SQLITE_ROW) {
    Json row = Json::object();
    for (int column = 0; column < sqlite3_column_count(statement.get()); ++column) {
      row[sqlite3_column_name(statement.get(), column)] = column_value(statement.get(), column);
    }
    visit(std::move(row));
  }
  check(status);
  sqlite3_reset(statement.get());
  sqlite3_clear_bindings(statement.get());
  idle_statements_.insert_or_assign(std::string(sql), std::move(statement));
}

void Database::execute(std::string_view sql, SqlValues values) {
  for_each(sql, values, [](const Json&) {});
}

Json Database::rows(std::string_view sql, SqlValues values) {
  Json result = Json::array();
  for_each(sql, values, [&](Json row) { result.push_back(std::move(row)); });
  return result;
}

Json Database::value(std::string_view sql, SqlValues values) {
  const Json result = rows(sql, values);
  return result.empty() ? Json() : result.front().front();
}

void Database::transaction(const std::function<void()>& work) {
  execute("BEGIN IMMEDIATE");
  try {
    work();
    execute("COMMIT");
  } catch (...) {
    // It fails harmlessly if SQLite has rolled back already, as after a full disk.
    sqlite3_exec(connection_.get(), "ROLLBACK", nullptr, nullptr, nullptr);
    throw;
  }
}

}  // namespace locogym::results
