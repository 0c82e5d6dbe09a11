#pragma once

#include <unistd.h>

#include <chrono>
#include <string>
#include <vector>

#include "harness/base/process_identity.hpp"
#include "results/store/records.hpp"
#include "results/store/store.hpp"

namespace locogym::results {

struct RunDescription {
  std::string label;
  Json config;
  Json environment;
  int64_t parameters = 0;
  std::string data_hash;
  std::string plugin_hash;
};

// Records one run as it goes. Steps are committed together about twice a second, and at every
// evaluation, so a kill loses at most that much and the stored rows always agree with each other.
class RunWriter final : public RunObserver {
 public:
  RunWriter(Store& store, const RunDescription& description);
  // Takes over a stopped run. Its rows stay until a resumed step says where it goes on from.
  RunWriter(Store& store, int64_t id);

  [[nodiscard]] int64_t id() const { return id_; }

  void on_step(const StepRecord& record) override;
  void on_evaluation(const Evaluation& evaluation, double wall_seconds) override;
  void on_doom(const std::string& cause) override;
  void flush();
  // For what is learnt of the run as it goes, such as the files that its Python code reads.
  void update_provenance(const Json& environment, const std::string& plugin_hash);
  void finish(const Outcome& outcome);
  // Removes the run, for input that proved bad before the first step.
  void discard();

 private:
  void own_transaction(const std::function<void()>& work);
  void rewind_to(const StepRecord& record);
  void write_step(const StepRecord& record);
  void write_log(int64_t step, int64_t node, const std::vector<std::string>& lines);
  void write_totals(const StepRecord& latest);

  Store& store_;
  Database& database_;
  std::string owner_ = identity_of(getpid());
  int64_t id_ = 0;
  int64_t step_ = 0;
  int64_t wire_bytes_ = 0;
  struct LiveMoment {
    double sim_seconds;
    double goodput;
  };
  std::optional<LiveMoment> live_;  // of the last record
  int64_t live_evaluations_ = 0;
  std::vector<StepRecord> unwritten_;
  std::chrono::steady_clock::time_point last_flush_ = std::chrono::steady_clock::now();
};

// Marks as failed the run, if any, that the process `identity` left unfinished when it crashed.
// Returns the id of that process's latest run.
std::optional<int64_t> close_run_of(Store& store, const std::string& identity, const std::string& cause);

}  // namespace locogym::results
