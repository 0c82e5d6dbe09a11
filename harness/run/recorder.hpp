#pragma once

#include "harness/checkpoint/file_checkpointer.hpp"
#include "harness/run/resumption.hpp"
#include "results/scoring/bar.hpp"
#include "results/scoring/budget.hpp"

namespace locogym {

// All that a run leaves on disk as it goes: its rows, and its checkpoints. It passes the news on to
// `progress`. Only the lead rank has a store; on the others nothing is asked of it.
class Recorder final : public results::RunObserver, public CheckpointKeeper {
 public:
  struct Subject {
    results::RunDescription description;
    RunCode code;
    Json request;  // that a resume repeats
    const Resumption* resumption = nullptr;
    std::optional<results::Bar> bar;
    std::optional<results::Overtime> overtime;
  };

  Recorder(results::Store* store, Subject run, results::RunObserver& progress);

  void on_step(const results::StepRecord& record) override;
  void on_evaluation(const results::Evaluation& evaluation, double wall_seconds) override;
  void on_doom(const std::string& cause) override;
  void on_interrupt(const std::string& waiting_for) override { progress_.on_interrupt(waiting_for); }
  std::optional<std::string> reason_to_give_up() override;
  bool needs_more_steps() override;

  std::unique_ptr<CheckpointWriter> begin(const Mileage& mileage) override;
  void committed(int64_t step) override { folder_->keep_only_latest(step); }

  [[nodiscard]] int64_t id() const { return writer_->id(); }
  // Returns the run's id. A finished run's checkpoints are removed.
  int64_t finish(const results::Outcome& outcome);
  // For input that proved bad once the run was recorded: a new run is removed, and a resumed one is failed.
  void withdraw(const std::string& cause);

 private:
  void take_over(int64_t id);
  void record_files_read();

  results::Store* store_;
  Subject run_;
  results::RunObserver& progress_;
  std::optional<results::RunWriter> writer_;
  std::optional<CheckpointFolder> folder_;
  Json environment_;  // as it is stored
  std::filesystem::path folder_of_request_ = std::filesystem::current_path();
  bool has_stepped_ = false;
};

Mileage mileage_of(const Resumption& resumption);

}  // namespace locogym
