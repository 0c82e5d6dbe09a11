#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "harness/comm/cluster.hpp"
#include "harness/engine/workload.hpp"
#include "results/store/records.hpp"

namespace locogym {

// How far a run has come.
struct Mileage {
  int64_t steps = 0;
  double training_seconds = 0;
  double steady_seconds = 0;  // without the first step
  double wall_seconds = 0;    // with evaluations and checkpoints
};

class Checkpointer;
class Endpoint;
class LocalNode;
class Pacing;

struct TrainingPlan {
  int nodes = 1;
  int64_t steps = 1;
  int64_t seed = 0;
  int64_t eval_every = 0;  // 0: only at the end
  int cores = 1;
  std::optional<double> timeout_seconds{};
  // Once it is set, as by a signal handler, the run ends as interrupted after the current step.
  const std::atomic<bool>* interrupt = nullptr;

  int threads = 1;                            // of each node
  std::vector<at::Device> devices{at::kCPU};  // dealt round-robin
  bool bf16 = false;
  Cluster* cluster = nullptr;
  std::optional<Weights> start{};  // in place of the workload's initial weights
  bool wants_mean = false;         // in the result

  std::shared_ptr<Checkpointer> checkpointer{};  // with one, an interrupt takes a checkpoint
  int64_t checkpoint_every = 0;
  std::optional<Mileage> resume_at{};  // of the checkpoint that the checkpointer loads

  bool may_take_overtime = false;  // past `steps`, for as long as the observer needs more

  std::shared_ptr<Pacing> pacing{};  // by default LockStep
};

struct TrainingResult {
  results::Outcome outcome;
  std::vector<Weights> weights{};  // of this process's nodes, if they all ended
  std::optional<Weights> mean{};   // the scored model of a finished run
  // Some node was stopped in mid-step, so other ranks may be anywhere: an MPI job must be aborted.
  bool disorderly = false;
  // A node never returned from its plugin, and its thread is still running. Leave by std::_Exit.
  bool abandoned_threads = false;
};

// Where a strategy runs. One in this process needs neither; a hosted one stands in for its child on both.
struct Seat {
  LocalNode& node;
  Endpoint& endpoint;
};

// Makes each node's instance of a strategy.
using StrategyMaker = std::function<std::shared_ptr<Strategy>(const Seat&)>;

// For a strategy that needs no seat.
inline StrategyMaker in_process(std::function<std::shared_ptr<Strategy>()> create) {
  return [create = std::move(create)](const Seat& /*seat*/) { return create(); };
}

// Trains all nodes. Whatever goes wrong in a node ends the run with that outcome. It
// throws only a UsageError from before the first step, and what the observer throws. In an MPI job
// every rank calls it, and only the first one's observer hears anything.
TrainingResult train(const TrainingPlan& plan, std::shared_ptr<const Workload> workload,
                     StrategyMaker make_strategy, results::RunObserver& observer);

}  // namespace locogym
