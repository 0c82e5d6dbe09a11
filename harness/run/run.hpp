#pragma once

#include <atomic>
#include <memory>

#include "harness/comm/cluster.hpp"
#include "harness/engine/run_config.hpp"
#include "harness/run/identity.hpp"
#include "harness/run/resumption.hpp"
#include "results/scoring/bar.hpp"
#include "results/store/run_writer.hpp"

namespace locogym {

// A Python strategy has done what its nodes cannot do in one interpreter. The request may be made again with
// `hosting` set to `process`.
struct NeedsProcesses : UsageError {
  using UsageError::UsageError;
};

// A run whose input has all been checked. This header needs no tensors.
class PreparedRun {
 public:
  // Finds the components and devices and opens the data. Throws UsageError for whatever is wrong with
  // them. `cluster` is null outside an MPI job.
  explicit PreparedRun(RunConfig config, Cluster* cluster = nullptr);

  struct Ended {
    int64_t id = 0;  // on the lead rank
    // See TrainingResult.
    bool disorderly = false;
    bool abandoned_threads = false;
    bool lost_curves = false;  // --log failed, and has said so
  };

  // Trains, recording in `store` and telling `progress` too; `store` is null on all ranks but the lead.
  // Throws UsageError, and records nothing new, if the strategy refuses the model or the node count, and
  // likewise NeedsProcesses. With a `bar`, the run is given up once it cannot win.
  Ended execute(results::Store* store, results::RunObserver& progress, const std::atomic<bool>* interrupt,
                const Resumption* resumption = nullptr, const std::optional<results::Bar>& bar = {}) const;

  [[nodiscard]] Identity identity() const;
  [[nodiscard]] const RunCode& code() const { return code_; }
  [[nodiscard]] const RunConfig& config() const { return config_; }
  [[nodiscard]] const results::RunDescription& description() const { return description_; }
  // What all ranks of a job must have alike.
  [[nodiscard]] Json fingerprint() const;

 private:
  struct Parts;

  void open_model_and_data();
  void describe_placement();

  RunConfig config_;
  Cluster* cluster_;
  results::RunDescription description_;
  RunCode code_;
  std::shared_ptr<Parts> parts_;
};

// What a run would record of the strategy. Throws UsageError if it cannot be used.
Provenance describe_strategy(const RunConfig& config);
// The same of a user's file, after its kind: strategy, or model.
std::pair<std::string, Provenance> describe_file(const Spec& spec);

}  // namespace locogym
