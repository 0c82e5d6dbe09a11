#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "results/store/sqlite.hpp"

namespace locogym::results {

// A locogym database, at the current schema version. Any number of processes may hold one file open.
class Store {
 public:
  // Both refuse, and leave untouched, a file that is foreign, damaged or from a newer version. They
  // upgrade an older one, and mark as interrupted any run whose process has died.
  static Store open(const std::filesystem::path& path);
  static Store open_or_create(const std::filesystem::path& path);

  Database& database() { return database_; }

  // Rows of the view `runs`, with `config` and `environment` parsed. run() throws UsageError for an
  // unknown id.
  Json run(int64_t id);
  Json runs();  // oldest first
  // The model's further figures at the end of a finished run, by name. `run` is its row.
  Json metrics(const Json& run);
  // Every node's trace events (trace.hpp), for the steps that the run completed.
  std::vector<std::string> trace(int64_t id);
  // Both, agreeing with each other even while the run goes on.
  std::pair<Json, std::vector<std::string>> run_with_trace(int64_t id);

 private:
  explicit Store(Database database);

  void mark_dead_runs();

  Database database_;
};

}  // namespace locogym::results
