#pragma once

#include "harness/checkpoint/file_checkpointer.hpp"
#include "harness/run/resumption.hpp"

namespace locogym {

// All that a run leaves on disk as it goes: its rows, and its checkpoints. It passes the news on to
// `progress`. Only the lead rank has a store; on the others nothing is asked of it.
class Recorder final : public results::RunObserver, public CheckpointKeeper {
 public:
  Recorder(results::Store* store, const results::RunDescription& description, const Json& request,
           const Resumption* resumption, results::RunObserver& progress);

  void on_step(const results::StepRecord& record) override;
  void on_evaluation(const results::Evaluation& evaluation, double wall_seconds) override;
  void on_doom(const std::string& cause) override;

  std::unique_ptr<CheckpointWriter> begin(const Mileage& mileage) override;
  void committed(int64_t step) override { folder_->keep_only_latest(step); }

  // Returns the run's id. A finished run's checkpoints are removed.
  int64_t finish(const results::Outcome& outcome);
  // For input that proved bad in init_node: a new run is removed, and a resumed one is failed.
  void withdraw(const std::string& cause);

 private:
  std::optional<results::RunWriter> writer_;
  std::optional<CheckpointFolder> folder_;
  Json header_;
  std::optional<Mileage> resumed_at_;
  results::RunObserver& progress_;
};

Mileage mileage_of(const Resumption& resumption);

}  // namespace locogym
