#include "harness/launch/run.hpp"

#include <fmt/format.h>

#include "harness/engine/machine.hpp"
#include "harness/engine/model_workload.hpp"
#include "harness/engine/training.hpp"
#include "harness/host/open_strategy.hpp"
#include "harness/host/open_workload.hpp"
#include "harness/plugins/json_input.hpp"
#include "results/table.hpp"

namespace locogym {
namespace {

class BothObservers final : public results::RunObserver {
 public:
  BothObservers(RunObserver& first, RunObserver& second) : first_(first), second_(second) {}

  void on_step(const results::StepRecord& record) override {
    first_.on_step(record);
    second_.on_step(record);
  }
  void on_evaluation(const results::Evaluation& evaluation, double wall_seconds) override {
    first_.on_evaluation(evaluation, wall_seconds);
    second_.on_evaluation(evaluation, wall_seconds);
  }

 private:
  RunObserver& first_;
  RunObserver& second_;
};

// Weights, gradients and two moments for dense parameters; a table may need only the first two.
void require_memory_for(const Layout& layout, int nodes) {
  const double needed = sizeof(float) * static_cast<double>(nodes) *
                        static_cast<double>(4 * layout.elements(TensorKind::parameter) +
                                            2 * layout.elements(TensorKind::row_sparse));
  const auto available = static_cast<double>(memory_bytes());
  if (needed <= available) return;
  throw UsageError(fmt::format(
      "{} nodes of {} parameters need about {}, and this machine has {}. Lower --nodes or "
      "choose a smaller model.",
      nodes, layout.trained_elements(), results::format_bytes(needed), results::format_bytes(available)));
}

}  // namespace

struct PreparedRun::Parts {
  StrategySource strategy;
  std::shared_ptr<const Workload> workload;
};

PreparedRun::PreparedRun(RunConfig config) : config_(std::move(config)), parts_(std::make_shared<Parts>()) {
  parts_->strategy = open_strategy(config_.strategy, config_.sandbox);
  const auto [workload, model, data, data_hash] = open_workload(config_);
  parts_->workload = workload;
  description_.data_hash = data_hash;
  const auto* native = dynamic_cast<const ModelWorkload*>(workload.get());
  config_.settle(workload->training_samples(),
                 native != nullptr ? native->validation_limit() : config_.eval_samples);
  require_memory_for(parts_->workload->layout(), config_.nodes);

  const Provenance& strategy = parts_->strategy.provenance;
  description_.label = config_.label;
  description_.parameters = parts_->workload->layout().trained_elements();
  description_.plugin_hash = strategy.sha256;
  description_.config = {{"strategy", resolved_json(strategy.name, strategy.options)},
                         {"model", resolved_json(model.name, model.options)},
                         {"data", resolved_json(data.name, data.options)}};
  description_.config.update(config_.recorded);
  description_.environment = describe_machine();
  description_.environment["cores"] = config_.cores;
  description_.environment["step_flops"] = workload->flops_a_sample() * static_cast<double>(config_.batch);
  description_.environment["model_hash"] = model.sha256;
}

PreparedRun::Ended PreparedRun::execute(results::Store& store, results::RunObserver& progress,
                                        const std::atomic<bool>* interrupt) const {
  keep_freed_memory();
  const TrainingPlan plan{.nodes = config_.nodes,
                          .steps = config_.steps,
                          .seed = config_.seed,
                          .eval_every = config_.eval_every,
                          .cores = config_.cores,
                          .timeout_seconds = config_.timeout,
                          .interrupt = interrupt};
  results::RunWriter writer(store, description_);
  BothObservers observers(writer, progress);
  try {
    const TrainingResult result = train(plan, parts_->workload, parts_->strategy.create, observers);
    writer.finish(result.outcome);
    return {writer.id(), result.abandoned_threads};
  } catch (const UsageError&) {
    writer.discard();
    throw;
  }
}

}  // namespace locogym
