#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "results/store/sqlite.hpp"

namespace locogym::results {

inline const std::vector<std::string> kRunViews{"runs", "steps",     "evaluations",      "traffic", "curves",
                                                "logs", "live_runs", "live_evaluations", "spans"};

// Of a run's config, or a request.
inline bool is_live(const Json& config) { return config.value("clock", Json()) == "live"; }

// A locogym database, at the current schema version. Any number of processes may hold one file open.
class Store {
 public:
  // Both refuse, and leave untouched, a file that is foreign, damaged or from a newer version. They
  // upgrade an older one, and mark as interrupted any run whose process has died.
  static Store open(const std::filesystem::path& path);
  static Store open_or_create(const std::filesystem::path& path);

  Database& database() { return database_; }
  void require_writable() const;

  // Rows of the view `runs`, with `config` and `environment` parsed, and for a live run the columns
  // of `live_runs`. run() throws UsageError for an unknown id.
  Json run(int64_t id);
  Json runs(int64_t after_id = 0, int64_t most = INT64_MAX);  // oldest first
  // With those that a suite has only borrowed, which are known by having a label of their own.
  std::vector<int64_t> runs_of_no_suite();
  // Rows of the view `evaluations`, by step, up to the steps that `run`, its row, has completed. A live
  // run's are those of `live_evaluations`.
  Json evaluations(const Json& run);
  // A finished run's row with the losses and bytes that it had after its planned steps, or its duration.
  Json without_overtime(Json run);
  // Rows {operation, calls, bytes}, summed over the nodes.
  Json traffic_by_operation(int64_t id);
  // The model's further figures at the end of a finished run, by name. `run` is its row.
  Json metrics(const Json& run);
  // Every node's trace events (trace.hpp), for the steps that the run completed.
  std::vector<std::string> trace(int64_t id);
  // Both, agreeing with each other even while the run goes on.
  std::pair<Json, std::vector<std::string>> run_with_trace(int64_t id);

  // `view` is one of kRunViews. With no `ids`, the rows of all runs.
  std::vector<std::string> columns_of(const std::string& view);
  void for_each_row(const std::string& view, const std::vector<int64_t>& ids,
                    const std::function<void(Json)>& visit);

  // If the file has been removed or renamed, copies it whole to a new one, and goes on there.
  void rescue_if_moved();
  // The same, and then throws StoreError, saying where it lies, if it has ever been rescued.
  void require_in_place();
  [[nodiscard]] const std::optional<std::string>& rescue_notice() const { return rescue_notice_; }

 private:
  explicit Store(Database database);

  Json whole_row(Json run);
  void configure();
  void mark_dead_runs();

  Database database_;
  bool is_read_only_;
  std::optional<std::string> rescue_notice_;
};

}  // namespace locogym::results
