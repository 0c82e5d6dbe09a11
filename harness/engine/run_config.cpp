#include "harness/engine/run_config.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "harness/base/json_input.hpp"
#include "harness/base/resources.hpp"
#include "harness/base/units.hpp"
#include "harness/network/topology.hpp"

namespace locogym {
namespace {

constexpr int kMostNodes = 16384;
constexpr int64_t kMostSamples = int64_t{1} << 24U;
constexpr int64_t kMostSteps = int64_t{1} << 36U;

constexpr std::array<std::string_view, 4> kComponentKeys{"strategy", "model", "data", "sharding"};
// Other ways to give the batch and the steps, which are recorded in their place; and what only a live run
// records.
constexpr std::array<std::string_view, 4> kDerivedKeys{"global_batch", "epochs", "clock", "duration"};
// They change how a run is carried out or named, and never its results. `init` is recorded by its hash.
constexpr std::array<std::string_view, 11> kUnrecordedKeys{"devices", "checkpoint_every", "save",    "init",
                                                           "label",   "network",          "sandbox", "cores",
                                                           "timeout", "hosting",          "log"};

bool is_one_of(std::span<const std::string_view> keys, std::string_view key) {
  return std::ranges::find(keys, key) != keys.end();
}

Range count_range(int64_t least, int64_t most) {
  return Range::between(static_cast<double>(least), static_cast<double>(most));
}

int64_t a_tenth_of(int64_t steps) { return (steps + 9) / 10; }

}  // namespace

void RunConfig::read(Options& options) {
  strategy.name =
      options.text("strategy", "allreduce", "what the nodes exchange: NAME[:key=value,...] or a file");
  model.name = options.text("model", "gpt-tiny", "the model: NAME[:key=value,...], hf:NAME or a file");
  data.name = options.text("data", "corpus",
                           "a file, folder or glob of text, tables, tokens or images, or a data set's NAME");
  options.text("sharding", "iid",
               "how the samples are dealt to the nodes: iid, contiguous, by-file, by-field:name=source, "
               "by-label:shards=2 or dirichlet:alpha=0.5");
  nodes = static_cast<int>(options.integer("nodes", 4, count_range(1, kMostNodes), "simulated nodes"));
  steps = options.integer("steps", 300, count_range(1, kMostSteps), "training steps");
  epochs_ =
      options.optional_number("epochs", std::nullopt, Range::above(0),
                              "in place of --steps: passes over the training data, by all nodes together");
  if (epochs_ && options.given("steps"))
    options.refuse("epochs", "and steps both set the run's length; keep one");
  read_batch(options);
  micro_batch = options.integer("micro_batch", batch, count_range(1, batch),
                                "samples a forward pass, whose gradients add up, or auto for the most that "
                                "fit; by default the whole batch");
  seed = options.integer("seed", 0, Range::at_least(0), "sets weights and batches, never the validation set");
  eval_every =
      options.integer("eval_every", a_tenth_of(steps), Range::at_least(0),
                      "steps between evaluations, by default a tenth of the run; 0: only at the end");
  eval_samples = options.integer(
      "eval_samples", 256, count_range(1, kMostSamples),
      "the most validation samples to score, spread over the set; by default 256, or all for a classifier");
  has_default_eval_every_ = !options.given("eval_every");
  has_default_eval_samples_ = !options.given("eval_samples");
  read_execution(options);
  timeout =
      options.optional_number("timeout", std::nullopt, Range::above(0), "seconds after which the run fails");
  sandbox = options.flag("sandbox", false, "run each node's strategy in a sandbox of its own");
  process_a_node =
      options.choice("hosting", "auto", {"auto", "process"},
                     "auto, or process to give each node's strategy a process of its own") == "process";
  log = options.text("log", "", "also stream the curves to tensorboard:FOLDER or wandb:PROJECT");
  const size_t colon = log.find(':');
  if (!log.empty() &&
      ((!log.starts_with("tensorboard:") && !log.starts_with("wandb:")) || colon + 1 == log.size()))
    options.refuse("log", "must be tensorboard:FOLDER or wandb:PROJECT");
  network = options.text("network", "",
                         "price the run on a preset, a JSON topology or link:bandwidth=100Mbit,latency=20ms");
  read_clock(options);
  label = options.text("label", "", "the run's name in tables and plots; by default the strategy as typed");
}

void RunConfig::read_clock(Options& options) {
  is_live_ = options.choice("clock", "replay", {"replay", "live"},
                            "replay: lock step, priced afterwards; live: each node at its own pace on "
                            "--network, with its failures") == "live";
  duration_ = options.text("duration", "",
                           "with --clock live: the simulated time at which the run ends, such as 60s");
  if (options.given("duration") && !is_live_)
    options.refuse("duration", "needs the live clock; add --clock live");
  if (is_live_ && checkpoint_every > 0)
    options.refuse("checkpoint_every",
                   "cannot be used with --clock live, which takes no checkpoints; leave one out");
}

void RunConfig::plan_live_clock() {
  if (network.empty() && !request.contains("topology"))
    throw UsageError("--clock live needs a --network with a compute time, such as wan:step=100ms");
  const Json topology = request.contains("topology") ? request["topology"] : topology_of(network);
  live = {network_from(topology, network.empty() ? "topology" : network)};
  recorded.update(Json{{"clock", "live"}, {"topology", topology}});
  if (!request.contains("duration")) {
    if (!overtime.is_null()) throw UsageError("on the live clock a budget needs a duration; give one");
    return;
  }
  // A run records it as a number of seconds.
  live->duration = parse_duration(duration_ + (request["duration"].is_number() ? "s" : ""), "--duration");
  if (live->duration == 0) throw UsageError("--duration is 0; give a time above zero, such as 60s");
  const Json ends_at_steps = request.value("ends_at_steps", Json(request.contains("steps") || epochs_));
  if (!ends_at_steps.is_boolean())
    throw UsageError(fmt::format("'ends_at_steps' is {:.80}; give true or false", dump(ends_at_steps)));
  live->ends_at_steps = ends_at_steps;
  if (live->ends_at_steps && !overtime.is_null())
    throw UsageError("on the live clock a budget goes with a duration alone; leave out the steps");
  recorded.update(Json{{"duration", *live->duration}, {"ends_at_steps", ends_at_steps}});
}

void RunConfig::read_execution(Options& options) {
  devices =
      options.text("devices", "auto", "such as cpu or cuda:0,cuda:1; auto is every GPU, or else the CPU");
  bf16 = options.choice("precision", "fp32", {"fp32", "bf16"}, "fp32, or bf16 to autocast training passes") ==
         "bf16";
  cores = options.positive("cores", available_cores(), "the cores to keep busy; by default all");
  threads = static_cast<int>(
      options.integer("threads", 1, count_range(1, 1024),
                      "threads a node, for when nodes are fewer than cores; it changes the last bits"));
  if (threads > cores)
    options.refuse("threads", fmt::format("is more than the {} cores; lower it, or raise --cores", cores));
  checkpoint_every = options.integer("checkpoint_every", 0, Range::at_least(0),
                                     "steps between checkpoints; 0: only on SIGINT, SIGTERM or SIGUSR1");
  init = options.text("init", "", "start from this .safetensors file, folder of transformers or hf:NAME");
  save = options.text("save", "",
                      "write the scored model to this .safetensors file, or to FOLDER/ for transformers");
}

void RunConfig::read_batch(Options& options) {
  batch = options.integer("batch", 8, count_range(1, kMostSamples), "samples a node and step");
  const int64_t global =
      options.integer("global_batch", batch * nodes, count_range(1, kMostSamples * nodes),
                      "in place of --batch: samples a step over all nodes; by default nodes × batch");
  if (!options.given("global_batch")) return;
  if (options.given("batch")) options.refuse("global_batch", "and batch both set the batch; keep one");
  if (global % nodes != 0) {
    options.refuse("global_batch",
                   fmt::format("cannot be shared equally by {} nodes; use a multiple, such as {}", nodes,
                               (global / nodes + 1) * nodes));
  }
  batch = global / nodes;
}

void RunConfig::read_sharding(const Spec& spec) {
  const std::vector<std::string>& kinds = Sharding::kNames;
  const auto found = std::ranges::find(kinds, spec.name);
  if (found == kinds.end())
    throw UsageError(fmt::format("unknown sharding '{}'. {}", spec.name, suggest(spec.name, kinds)));
  sharding.kind = static_cast<Sharding::Kind>(found - kinds.begin());
  Options options(fmt::format("sharding '{}'", spec.name), spec.settings);
  if (sharding.kind == Sharding::Kind::dirichlet)
    sharding.alpha = options.number("alpha", 0.5, Range::between(1e-6, 1e9), "the concentration");
  // Only a run that gives dirichlet a field records one, so that the others match the runs stored without it.
  const bool is_by_field = sharding.kind == Sharding::Kind::by_field;
  if (is_by_field || (sharding.kind == Sharding::Kind::dirichlet && options.given("field"))) {
    const char* key = is_by_field ? "name" : "field";
    sharding.field = options.text(key, "source", "the field whose values are the domains");
    if (sharding.field.empty()) options.refuse(key, "is empty; name a field of the records");
  }
  if (sharding.kind == Sharding::Kind::by_label)
    sharding.shards = options.positive("shards", 2, "pieces of the sorted samples that each node gets");
  options.finish();
  recorded["sharding"] = resolved_json(spec.name, options.declared());
}

int64_t RunConfig::validation_limit(int64_t available, bool labelled) const {
  return labelled && has_default_eval_samples_ ? std::min(available, kMostSamples) : eval_samples;
}

void RunConfig::settle(int64_t training_samples, int64_t scored, int64_t fitted_micro_batch,
                       double step_flops) {
  if (epochs_) {
    if (training_samples < 1) throw UsageError("--epochs needs data of a known size; use --steps");
    const double exact =
        *epochs_ * static_cast<double>(training_samples) / static_cast<double>(batch * nodes);
    if (exact > static_cast<double>(kMostSteps))
      throw UsageError(fmt::format("--epochs {} is more than the limit of {} steps", *epochs_, kMostSteps));
    // Rounds up, but not for the excess of a decimal such as 0.1 over its true value.
    steps = std::max<int64_t>(1, static_cast<int64_t>(std::ceil(exact * (1 - 1e-14))));
  }
  if (live) live->fit(nodes, step_flops);
  const int64_t in_duration = live ? live->steps_in_duration() : INT64_MAX;
  if (live && !live->ends_at_steps) steps = std::min(in_duration, kMostSteps);
  if (has_default_eval_every_) eval_every = a_tenth_of(std::clamp<int64_t>(in_duration, 1, steps));
  eval_samples = scored;
  recorded["micro_batch"] = micro_batch = fitted_micro_batch;
  recorded.update(Json{{"steps", steps}, {"eval_every", eval_every}, {"eval_samples", eval_samples}});
}

void RunConfig::lay_over(Json& request, const std::string& key, Json value) {
  request[key] = std::move(value);
  if (key == "network") request.erase("topology");
  if (key == "steps") request.erase("ends_at_steps");
}

std::vector<OptionInfo> RunConfig::keys() {
  Options options("run");
  RunConfig().read(options);
  return options.declared();
}

RunConfig::RunConfig(Json given) : request(std::move(given)) {
  Json plain = request;
  fits_micro_batch = plain.contains("micro_batch") && plain["micro_batch"] == "auto";
  if (fits_micro_batch) plain.erase("micro_batch");
  for (const std::string_view key : kComponentKeys) plain.erase(key);
  overtime = plain.value("overtime", Json());
  for (const std::string& key : kKeysWithoutFlags) plain.erase(key);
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
    if (!is_one_of(kDerivedKeys, option.key)) recorded[option.key] = typed_value(option, option.value);
  }
  recorded["batch"] = batch;
  if (!overtime.is_null()) recorded["overtime"] = overtime;
  if (is_live_) plan_live_clock();
  for (const char* key : {"topology", "ends_at_steps"}) {
    if (request.contains(key) && !recorded.contains(key))
      throw UsageError(fmt::format("'{}' has no effect here, but only on the live clock; remove it", key));
  }
  read_sharding(spec_from_json(request.value("sharding", Json("iid")), "'sharding'"));
}

}  // namespace locogym
