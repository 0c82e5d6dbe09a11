#include "harness/studies/planner.hpp"

#include "harness/run/run.hpp"

namespace locogym {
namespace {

PlannedRun plan_workload(const Json& request) {
  // Above the 16 bytes that a run is refused by, for a strategy's state and the passes.
  constexpr double kBytesAParameter = 32;
  constexpr double kBytesAProcess = 1e9;
  const PreparedRun prepared{RunConfig(request)};
  const RunConfig& config = prepared.config();
  const results::RunDescription& description = prepared.description();
  const Json& devices = description.environment["devices"];
  return {.title = "",
          .request = request,
          .identity = prepared.identity(),
          .workload = description,
          .cores_allowed = config.cores,
          .cores_wanted = std::min(config.cores, config.nodes * config.threads),
          .threads = config.threads,
          .memory_bytes =
              kBytesAProcess + kBytesAParameter * static_cast<double>(description.parameters) * config.nodes,
          .is_on_cpu = std::ranges::count(devices, Json("cpu")) == std::ssize(devices),
          .saves_weights = !config.save.empty()};
}

}  // namespace

bool PlannedRun::was_given_up(results::Store& store, const Json& run) const {
  return bar && run["status"] == "interrupted" && why_hopeless(results::StoredRun(store, run["id"]), *bar);
}

const Provenance& Planner::strategy(const RunConfig& config) {
  const std::pair key(config.strategy.text(), config.sandbox);
  if (!strategies_.contains(key)) strategies_.emplace(key, describe_strategy(config));
  return strategies_.at(key);
}

PlannedRun Planner::plan(const Json& request, const std::optional<Code>& unopened) {
  constexpr double kBytesAGuest = 3e8;
  const RunConfig config(request);
  Json workload = request;
  for (const char* key : {"strategy", "label", "sandbox", "hosting"}) workload.erase(key);
  if (!workloads_.contains(dump(workload))) workloads_.emplace(dump(workload), plan_workload(workload));

  PlannedRun run = workloads_.at(dump(workload));
  run.title = config.label;
  run.request = request;
  if (unopened) {
    run.identity.set_code("strategy", config.strategy.name, *unopened);
  } else {
    run.identity.set_component("strategy", strategy(config));
  }
  if (config.sandbox || config.process_a_node) run.memory_bytes += kBytesAGuest * config.nodes;
  return run;
}

void refuse_overtime(const Json& settings) {
  if (settings.contains("overtime"))
    throw UsageError(
        "the config file has 'overtime', which only `run` takes; remove it, or use a suite with a budget");
}

std::vector<int64_t> seeds_from(int64_t first, int count, const std::vector<int64_t>& reserved) {
  std::vector<int64_t> seeds;
  for (int64_t seed = first; std::ssize(seeds) < count; ++seed) {
    if (std::ranges::count(reserved, seed) == 0) seeds.push_back(seed);
  }
  return seeds;
}

}  // namespace locogym
