#pragma once

#include <memory>

#include "harness/checkpoint/checkpoint_file.hpp"
#include "harness/engine/training.hpp"

namespace locogym {

// Where checkpoints go.
class CheckpointKeeper {
 public:
  virtual ~CheckpointKeeper() = default;
  virtual std::unique_ptr<CheckpointWriter> begin(const Mileage& mileage) = 0;
  virtual void committed(int64_t step) = 0;
};

// For TrainingPlan. Only the first process uses `keeper` and `resume_from`, and either may be null if the
// plan never saves, or does not resume.
std::shared_ptr<Checkpointer> file_checkpointer(CheckpointKeeper* keeper, CheckpointReader* resume_from);

}  // namespace locogym
