#include "harness/run/replay.hpp"

#include "harness/base/json_input.hpp"
#include "harness/base/messages.hpp"
#include "harness/base/resources.hpp"
#include "harness/engine/devices.hpp"
#include "harness/live/live_clock.hpp"
#include "harness/run/open_strategy.hpp"
#include "harness/run/replay_case.hpp"
#include "harness/run/run.hpp"

namespace locogym {
namespace {

struct ByteCounter final : results::RunObserver {
  void on_step(const results::StepRecord& record) override {
    wire_bytes = record.wire_bytes();
    live = record.live;
  }
  void on_evaluation(const results::Evaluation& /*evaluation*/, double /*wall_seconds*/) override {}

  int64_t wire_bytes = 0;
  std::optional<results::LiveProgress> live;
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

ReplayResult replay_in(const Json& replay_case, const Spec& strategy, const std::vector<at::Device>& devices,
                       Lodging lodging, std::optional<LivePlan> live) {
  const auto workload = std::make_shared<ReplayCase>(replay_case);
  lodging.nodes = workload->nodes();
  if (live) live->fit(workload->nodes(), /*step_flops=*/0);
  const OpenStrategy opened(strategy, lodging);
  ByteCounter counter;
  const TrainingResult trained = train({.nodes = workload->nodes(),
                                        .steps = workload->steps(),
                                        .cores = available_cores(),
                                        .devices = devices,
                                        .wants_mean = live.has_value(),
                                        .pacing = live ? live_clock(*live, workload->nodes()) : nullptr},
                                       workload, opened.maker(), counter);
  if (!trained.abandoned_threads) opened.require_fit();
  ReplayResult result{trained.outcome, Json::array(), counter.wire_bytes, std::nullopt};
  if (trained.outcome.status != results::Status::finished) return result;
  for (const Weights& weights : trained.weights) {
    result.parameters.push_back(values_by_name(weights));
    result.devices.push_back(weights.parameters.device().str());
  }
  if (live) {
    result.live = {{"sim_seconds", counter.live->sim_seconds},
                   {"steps_by_node", counter.live->steps_by_node},
                   {"scored", values_by_name(*trained.mean)}};
  }
  result.mismatch = workload->compare(trained.weights, result.wire_bytes);
  return result;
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

ReplayResult replay(const Json& replay_case, const Spec& strategy, const ReplaySettings& settings) {
  const std::vector<at::Device> found = find_devices(settings.devices);
  try {
    return replay_in(replay_case, strategy, found, {.sandbox = settings.sandbox}, settings.live);
  } catch (const NeedsProcesses& misfit) {
    print_message(misfit.what());
    return replay_in(replay_case, strategy, found, {.process_a_node = true}, settings.live);
  }
}

}  // namespace locogym
