#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "harness/base/json.hpp"

struct sqlite3;
struct sqlite3_stmt;

namespace locogym::results {

// A good database could not be read or written: a full disk, say. The program exits with status 1.
class StoreError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct Blob {
  std::string_view bytes;
};

// Bound to a statement's `?` marks, so that users' text never becomes SQL. NaN is stored as NULL.
using SqlValue = std::variant<std::nullptr_t, int64_t, double, std::string_view, Blob>;
using SqlValues = std::initializer_list<SqlValue>;

template <class T>
SqlValue or_null(const std::optional<T>& value) {
  return value ? SqlValue(*value) : SqlValue(nullptr);
}

// One SQLite connection, for one thread at a time. Errors name the file and the remedy.
class Database {
 public:
  // `archive` reads a file that nobody can be writing, without the side files that WAL mode needs.
  enum class Access : uint8_t { archive, write, create };

  Database(std::filesystem::path path, Access access);

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  [[nodiscard]] bool is_read_only() const;

  // Whether the file has been removed or renamed since it was opened.
  [[nodiscard]] bool has_moved() const;
  // Copies all of it to a new file, and goes on there. An empty path gives a private, temporary one.
  void continue_in_copy(const std::filesystem::path& copy);

  void execute_script(std::string_view sql);
  void execute(std::string_view sql, SqlValues values = {});
  // Each row is an object keyed by column name. A blob comes as a string of its bytes.
  void for_each(std::string_view sql, SqlValues values, const std::function<void(Json)>& visit);
  Json rows(std::string_view sql, SqlValues values = {});
  // The first column of the first row, or null.
  Json value(std::string_view sql, SqlValues values = {});

  // Runs `work` holding the write lock; all of it is stored, or none. Not re-entrant.
  void transaction(const std::function<void()>& work);

 private:
  using Statement = std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)>;

  void check(int status) const;

  std::filesystem::path path_;
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> connection_;
  std::map<std::string, Statement, std::less<>> idle_statements_;
};

}  // namespace locogym::results
