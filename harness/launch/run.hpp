#pragma once

#include <atomic>
#include <functional>
#include <memory>

#include "harness/engine/run_config.hpp"
#include "results/run_writer.hpp"

namespace locogym {

// A run whose input has all been checked. This header needs no tensors.
class PreparedRun {
 public:
  // Finds the components and opens the data. Throws UsageError for whatever is wrong with them.
  explicit PreparedRun(RunConfig config);

  struct Ended {
    int64_t id = 0;
    bool abandoned_threads = false;  // see TrainingResult
  };

  // Trains, recording in `store` and telling `progress` too. Throws UsageError, and records nothing,
  // if the strategy refuses the model or the node count.
  Ended execute(results::Store& store, results::RunObserver& progress,
                const std::atomic<bool>* interrupt) const;

  [[nodiscard]] const RunConfig& config() const { return config_; }
  [[nodiscard]] const results::RunDescription& description() const { return description_; }

 private:
  struct Parts;

  RunConfig config_;
  results::RunDescription description_;
  std::shared_ptr<Parts> parts_;
};

}  // namespace locogym
