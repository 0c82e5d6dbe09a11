#include "harness/engine/replay.hpp"

#include "harness/comm/scheduler.hpp"
#include "harness/engine/replay_case.hpp"
#include "harness/engine/training.hpp"
#include "harness/plugins/json_input.hpp"

namespace locogym {
namespace {

class ByteCounter final : public results::RunObserver {
 public:
  explicit ByteCounter(RunObserver* next) : next_(next) {}

  void on_step(const results::StepRecord& record) override {
    wire_bytes = record.wire_bytes();
    if (next_ != nullptr) next_->on_step(record);
  }
  void on_evaluation(const results::Evaluation& /*evaluation*/, double /*wall_seconds*/) override {}

  int64_t wire_bytes = 0;

 private:
  RunObserver* next_;
};

Json values_by_name(const Weights& weights) {
  Json values = Json::object();
  for (int slot = 0; slot < std::ssize(weights.layout->entries()); ++slot) {
    const at::Tensor tensor = weights.view(slot).cpu();
    values[weights.layout->entries()[slot].spec.name] =
        std::vector<float>(tensor.const_data_ptr<float>(), tensor.const_data_ptr<float>() + tensor.numel());
  }
  return values;
}

}  // namespace

Spec strategy_of_case(const Json& replay_case) {
  if (!replay_case.is_object() || !replay_case.contains("strategy") || !replay_case["strategy"].is_string()) {
    throw UsageError("replay case: it names no strategy; add \"strategy\": \"NAME\" or pass --strategy");
  }
  Spec spec = Spec::parse(replay_case["strategy"].get<std::string>());
  Settings options = settings_from_json(replay_case.value("options", Json::object()), "replay case: options");
  spec.settings.merge(options);
  if (!options.empty())
    throw UsageError("replay case: it sets '" + options.begin()->first + "' twice; keep one");
  return spec;
}

ReplayResult replay(const Json& replay_case, const StrategySource& strategy, results::RunObserver* observer) {
  const auto workload = std::make_shared<ReplayCase>(replay_case);
  ByteCounter counter(observer);
  const TrainingResult trained =
      train({.nodes = workload->nodes(), .steps = workload->steps(), .cores = available_cores()}, workload,
            strategy.create, counter);
  ReplayResult result{trained.outcome, Json::array(), counter.wire_bytes, std::nullopt};
  if (trained.outcome.status != results::Status::finished) return result;
  for (const Weights& weights : trained.weights) result.parameters.push_back(values_by_name(weights));
  result.mismatch = workload->compare(trained.weights, result.wire_bytes);
  return result;
}

}  // namespace locogym
