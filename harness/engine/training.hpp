#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "harness/engine/workload.hpp"
#include "results/records.hpp"

namespace locogym {

struct TrainingPlan {
  int nodes = 1;
  int64_t steps = 1;
  int64_t seed = 0;
  int64_t eval_every = 0;  // 0: only at the end
  int cores = 1;
  std::optional<double> timeout_seconds{};
  // Once it is set, as by a signal handler, the run ends as interrupted after the current step.
  const std::atomic<bool>* interrupt = nullptr;
};

struct TrainingResult {
  results::Outcome outcome;
  std::vector<Weights> weights;  // of this process's nodes, if they all ended
  // A node never returned from its plugin, and its thread is still running. Leave by std::_Exit.
  bool abandoned_threads = false;
};

using StrategyMaker = std::function<std::shared_ptr<Strategy>()>;

// Trains all nodes in lock step. Whatever goes wrong in a node ends the run with that outcome. It
// throws only a UsageError from before the first step, and what the observer throws.
TrainingResult train(const TrainingPlan& plan, std::shared_ptr<const Workload> workload,
                     StrategyMaker make_strategy, results::RunObserver& observer);

}  // namespace locogym
