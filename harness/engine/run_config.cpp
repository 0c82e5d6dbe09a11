#include "harness/engine/run_config.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "harness/comm/scheduler.hpp"
#include "harness/plugins/json_input.hpp"

namespace locogym {
namespace {

constexpr int kMostNodes = 16384;
constexpr int64_t kMostSamples = int64_t{1} << 24U;
constexpr int64_t kMostSteps = int64_t{1} << 36U;

constexpr std::array<std::string_view, 3> kComponentKeys{"strategy", "model", "data"};
// They change how a run is carried out or named, and never its results.
constexpr std::array<std::string_view, 5> kUnrecordedKeys{"label", "network", "sandbox", "cores", "timeout"};

bool is_one_of(std::span<const std::string_view> keys, std::string_view key) {
  return std::ranges::find(keys, key) != keys.end();
}

}  // namespace

void RunConfig::read(Options& options) {
  const auto count = [](int64_t least, int64_t most) {
    return Range::between(static_cast<double>(least), static_cast<double>(most));
  };
  strategy.name =
      options.text("strategy", "allreduce", "what the nodes exchange: NAME[:key=value,...] or a file");
  model.name = options.text("model", "gpt-tiny", "the model: NAME[:key=value,...]");
  data.name = options.text("data", "corpus", "a text file or folder, or a data set's NAME");
  nodes = static_cast<int>(options.integer("nodes", 4, count(1, kMostNodes), "simulated nodes"));
  steps = options.integer("steps", 300, count(1, kMostSteps), "training steps");
  batch = options.integer("batch", 8, count(1, kMostSamples), "samples a node and step");
  micro_batch = options.integer("micro_batch", batch, count(1, batch),
                                "samples a forward pass, whose gradients add up; by default the whole batch");
  seed = options.integer("seed", 0, Range::at_least(0), "sets weights and batches, never the validation set");
  eval_every =
      options.integer("eval_every", (steps + 9) / 10, Range::at_least(0),
                      "steps between evaluations, by default a tenth of the run; 0: only at the end");
  eval_samples = options.integer("eval_samples", 256, count(1, kMostSamples),
                                 "the most validation samples to score, evenly spaced");
  cores = options.positive("cores", available_cores(), "nodes that compute at once; by default one a core");
  timeout =
      options.optional_number("timeout", std::nullopt, Range::above(0), "seconds after which the run fails");
  sandbox = options.flag("sandbox", false, "run each node's strategy in a sandbox of its own");
  network = options.text("network", "",
                         "price the run on a preset, a JSON topology or link:bandwidth=100Mbit,latency=20ms");
  label = options.text("label", "", "the run's name in tables and plots; by default the strategy as typed");
}

std::vector<OptionInfo> RunConfig::keys() {
  Options options("run");
  RunConfig().read(options);
  return options.declared();
}

RunConfig::RunConfig(const Json& request) {
  Json plain = request;
  for (const std::string_view key : kComponentKeys) plain.erase(key);
  Options options("run", settings_from_json(plain, "the configuration"));
  read(options);
  options.finish();

  for (const auto& [key, spec] : {std::pair{"strategy", &strategy}, {"model", &model}, {"data", &data}}) {
    if (request.contains(key)) *spec = spec_from_json(request[key], fmt::format("'{}'", key));
  }
  if (label.empty()) {
    const bool typed = request.contains("strategy") && request["strategy"].is_string();
    label = typed ? request["strategy"].get<std::string>() : strategy.text();
  }
  for (const OptionInfo& option : options.declared()) {
    if (is_one_of(kComponentKeys, option.key) || is_one_of(kUnrecordedKeys, option.key)) continue;
    recorded[option.key] = typed_value(option, option.value);
  }
}

}  // namespace locogym
