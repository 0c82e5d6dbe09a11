#include "harness/host/python_workload.hpp"

#include <fmt/format.h>

#include <filesystem>
#include <ranges>
#include <unordered_map>

#include "harness/engine/devices.hpp"
#include "harness/engine/memory_fit.hpp"
#include "harness/engine/model_workload.hpp"
#include "harness/engine/sampler.hpp"
#include "harness/engine/streams.hpp"
#include "harness/engine/validation_choice.hpp"
#include "harness/host/keywords.hpp"
#include "harness/host/model_host.hpp"
#include "harness/host/python.hpp"
#include "harness/host/region.hpp"
#include "harness/host/shared_strategy.hpp"
#include "harness/plugins/run_data.hpp"
#include "locogym/files.hpp"
#include "locogym/rule.hpp"

namespace locogym {
namespace {

// {names}, with their values as the second tensor.
Metrics metrics_in(const Message& done) {
  Metrics metrics;
  for (const std::string& name : done.texts("names"))
    metrics.emplace(name, done.tensors.at(1)[std::ssize(metrics)].item<double>());
  return metrics;
}

// Reads the keyword arguments of MODEL, and tells `file` those that were given. It returns `rule`.
std::string read_model_options(const Spec& model, PythonFile& file, Options& options) {
  std::string rule =
      options.choice("rule", "pytorch", {"pytorch", kFirstRule}, "how it is seeded and scored");
  Message request = file.load;
  request.head["kind"] = "describe_task";
  const Json declared =
      file.may_take_options
          ? Guest(python_starter(), -1, {}, {.label = "loading"}).call(request).head.at("keywords")
          : Json();
  if (!declared.is_null()) {
    file.load.head["keywords"] = read_keywords(declared, options);
    return rule;
  }
  for (const auto& [key, value] : model.settings) {
    if (key != "rule") refuse_option_of_object(model.name, "MODEL", key);
  }
  return rule;
}

// Why a model cannot train on a device. The first line says it, and a traceback may follow.
struct Obstacle : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// `failure` opens the Obstacle's text.
void or_obstacle(const std::string& failure, const std::function<void()>& work) {
  try {
    work();
  } catch (const c10::OutOfMemoryError& error) {
    throw Obstacle(fmt::format("{}: out of memory. Lower --micro-batch, or set it to auto\n{}", failure,
                               error.what_without_backtrace()));
  } catch (const c10::Error& error) {
    throw Obstacle(fmt::format("{}: {}", failure, error.what_without_backtrace()));
  } catch (const std::exception& error) {
    throw Obstacle(fmt::format("{}: {}", failure, error.what()));
  }
}

// Those that are dealt a node, each once.
std::vector<at::Device> devices_in_use(const RunConfig& config) {
  std::vector<at::Device> used;
  for (const at::Device device : find_devices(config.devices) | std::views::take(config.nodes)) {
    if (std::ranges::count(used, device) == 0) used.push_back(device);
  }
  return used;
}

class PythonWorkload final : public Workload {
 public:
  PythonWorkload(const RunConfig& config, PythonModel model)
      : file_(std::move(model.file)),
        provenance_(std::move(model.provenance)),
        label_(model.is_own ? config.model.name
                            : std::filesystem::path(config.model.name).filename().string()),
        micro_batch_(config.micro_batch),
        bf16_(config.bf16),
        seed_(config.seed),
        validation_limit_(config.eval_samples),
        lent_(std::make_shared<LentData>(std::bind_front(open_run_data, model.data, config.sharding))),
        follows_first_rule_(model.follows_first_rule),
        is_own_(model.is_own) {
    const std::vector<at::Device> devices = devices_in_use(config);
    const bool wants_cpu = std::ranges::all_of(devices, &at::Device::is_cpu);
    if (wants_cpu) require_given_micro_batch(config);
    file_.load.head["nodes"] = config.nodes;
    survey_ = survey(config);
    const auto layout = std::make_shared<Layout>(Region::layout_from(survey_.head.at("model")));
    layout->layers = survey_.text("layers");
    start_weights_ = Weights::initial(layout, 0);
    if (!lent_->is_in_use() && config.data.text() != RunConfig(Json::object()).data.text()) {
      throw UsageError(fmt::format("'{}' brings its own data; leave out --data {}", config.model.name,
                                   config.data.text()));
    }
    try {
      if (!wants_cpu) settle_on(devices, config);
    } catch (const Obstacle& obstacle) {
      retreat(obstacle.what(), config);
    }
    if (hosts_.empty()) {
      require_room_for_replicas(*layout, config);
      open_host(at::kCPU, config);
      take_weights_and_data(*hosts_.at(at::kCPU), config);
    }
  }

  // All but the workload.
  [[nodiscard]] OpenWorkload description(const std::string& name) const {
    std::vector<std::string> warnings = survey_.texts("warnings");
    const std::string difference = loaded_.text("difference");
    if (!difference.empty())
      warnings.push_back(difference + " So one process serves all nodes, and this run cannot be repeated.");
    if (retreat_) warnings.push_back(*retreat_);
    return {
        .workload = nullptr,
        .model = provenance_,
        .data = lent_->is_in_use() ? lent_->opened().provenance : Provenance{name, {}, file_.code},
        .data_hash = lent_->is_in_use() ? lent_->opened().object->content_hash() : loaded_.text("data_hash"),
        .validation_limit = validation_limit_,
        .micro_batch = micro_batch_,
        .state_hash = loaded_.text("state_hash"),
        .is_repeatable = difference.empty(),
        .roles = survey_.head.at("roles"),
        .warnings = warnings};
  }

  [[nodiscard]] double flops_a_sample() const override { return survey_.head.at("flops"); }
  [[nodiscard]] bool is_bound_to_cpu() const override { return retreat_.has_value(); }
  [[nodiscard]] const Layout& layout() const override { return *start_weights_.layout; }
  [[nodiscard]] Weights initial_weights() const override { return start_weights_.clone(); }
  [[nodiscard]] int64_t training_samples() const override { return loaded_.integer("training"); }
  [[nodiscard]] int64_t shard_size(int node) const override { return sampler_->shard_size(node); }

  // The host answers with the loss, or an empty tensor; the metrics; and each table's touched rows.
  TrainingScore compute_gradients(Replica& replica, int node, int64_t step) const override {
    const Message done = train(replica, sampler_->indices(node, step), micro_batch_,
                               random_stream(seed_, Stream::dropout, node, step).bits());
    size_t next = 2;
    for (const int table : layout().slots(TensorKind::row_sparse))
      replica.all_touched_rows()[table] = done.tensors.at(next++);
    return {done.tensors[0].numel() > 0 ? done.tensors[0].squeeze() : at::Tensor(), metrics_in(done),
            done.head.value("nanoseconds", int64_t{0})};
  }

  [[nodiscard]] int64_t validation_batches() const override { return scored_.batches(); }

  // The host answers with the loss and its weight, and the metrics.
  [[nodiscard]] BatchScore validate(const Weights& weights, int64_t batch) const override {
    const std::span<const int64_t> chosen = scored_.batch(batch);
    const at::Tensor indices = at::tensor(at::IntArrayRef(chosen.data(), chosen.size()));
    const Message done = host_of(weights).validate(weights, {{{"kind", "validate"}}, {indices}});
    BatchScore score{.loss = done.tensors.at(0)[0].item<double>(),
                     .weight = done.tensors[0][1].item<double>(),
                     .metrics = metrics_in(done)};
    if (const auto accuracy = score.metrics.extract("accuracy")) score.accuracy = accuracy.mapped();
    return scored_.weighed(batch, std::move(score));
  }

 private:
  static void require_given_micro_batch(const RunConfig& config, const std::string& why_cpu = "") {
    if (!config.fits_micro_batch) return;
    throw UsageError(fmt::format("{}--micro-batch auto cannot measure '{}' on the CPU; give it a number",
                                 why_cpu, config.model.name));
  }

  [[nodiscard]] ModelHost& host_of(const Weights& weights) const {
    return *hosts_.at(weights.parameters.device());
  }

  Message train(Replica& replica, const std::vector<int64_t>& indices, int64_t micro_batch,
                uint64_t seed) const {
    return host_of(replica.weights())
        .train(replica, {{{"kind", "train"},
                          {"seed", seed},
                          {"micro_batch", micro_batch},
                          {"all_samples_count", all_samples_count_}},
                         {at::tensor(indices, at::kLong)}});
  }

  [[nodiscard]] Message survey(const RunConfig& config) const {
    Message request = file_.load;
    request.head.update({{"kind", "survey"},
                         {"seed", seed_},
                         {"batch", config.batch},
                         {"micro_batch", micro_batch_},
                         {"follows_first_rule", follows_first_rule_},
                         {"is_own", is_own_}});
    Guest surveyor(python_starter(), -1, {}, {.label = label_, .python = file_.code});
    return surveyor.call(request, [&](const Message& question) { surveyor.send(lent_->answer(question)); });
  }

  // `seed`, unless it is null, stands in for the survey's choice of how to seed the file.
  [[nodiscard]] ModelFile surveyed_file(const Json& seed = {}) const {
    Message load = file_.load;
    load.head.update({{"kind", "load_task"}, {"seed", seed}, {"bf16", bf16_}});
    load.tensors.push_back(survey_.tensors.at(0));
    return {load, label_, file_.code, start_weights_.layout, lent_};
  }

  void open_host(at::Device device, const RunConfig& config) {
    if (device.is_cpu()) {
      hosts_[device] = model_in_workers(surveyed_file(), std::min(config.cores, config.nodes));
      return;
    }
    or_obstacle(fmt::format("loading it for {} failed", device.str()),
                [&] { hosts_[device] = model_on_device(surveyed_file(), device); });
  }

  // Each device's run of the file must have made what the first has.
  void open_hosts(const std::vector<at::Device>& devices, const RunConfig& config) {
    hosts_.clear();
    for (const at::Device device : devices) {
      open_host(device, config);
      const Message loaded = hosts_.at(device)->loaded();
      if (devices.size() > 1 && !loaded.text("difference").empty())
        throw Obstacle(loaded.text("difference") + " Without one it can use only one device");
    }
    take_weights_and_data(*hosts_.at(devices.front()), config);
  }

  // Throws Obstacle.
  void settle_on(const std::vector<at::Device>& devices, const RunConfig& config) {
    if (const auto reason = why_no_shared_interpreter())
      throw Obstacle("it would run in locogym's own process there, and " + *reason);
    if (devices.front().is_cpu()) require_given_micro_batch(config);
    open_hosts(devices, config);
    std::vector<at::Device> tried = devices;
    std::erase(tried, at::Device(at::kCPU));
    const auto failure = [](at::Device device) {
      return fmt::format("a trial pass on {} failed", device.str());
    };
    if (config.fits_micro_batch) or_obstacle(failure(tried.front()), [&] { fit(config); });
    for (const at::Device device : tried)
      or_obstacle(failure(device), [&] { try_on(device, device == tried.front(), config); });
    if (survey_.head.at("may_keep_state")) open_hosts(devices, config);  // which the trials have changed
    if (micro_batch_ != config.micro_batch) survey_.head["warnings"] = survey(config).texts("warnings");
  }

  void retreat(const std::string& obstacle, const RunConfig& config) {
    const std::string& name = config.model.name;
    if (config.devices != "auto") {
      throw UsageError(fmt::format("'{}' cannot train on {}: {}\nMend that, or train it with --devices cpu.",
                                   name, config.devices, obstacle));
    }
    hosts_.clear();
    all_samples_count_ = false;
    retreat_ = fmt::format("'{}' trains on the CPU, since {}. --devices cpu goes there at once.", name,
                           obstacle.substr(0, obstacle.find_last_not_of('.', obstacle.find('\n') - 1) + 1));
    require_given_micro_batch(config, *retreat_ + "\n");
  }

  // One pass over that many samples, from node 0's first batch.
  void try_training(Replica& replica, int64_t samples) const {
    const std::vector<int64_t> batch = sampler_->indices(0, 0);
    std::vector<int64_t> indices(samples);
    for (size_t i = 0; i < indices.size(); ++i) indices[i] = batch[i % batch.size()];
    train(replica, indices, samples, 0);
  }

  // Until it is told, a model holds on to the replica of its latest pass.
  void end_trial(at::Device device) const { hosts_.at(device)->ask({{{"kind", "end_trial"}}}); }

  void fit(const RunConfig& config) {
    micro_batch_ = fit_micro_batch(*this, config, [&](Replica& replica, int64_t samples) {
      try {
        try_training(replica, samples);
      } catch (const c10::OutOfMemoryError&) {
        end_trial(replica.gradients().device());
        throw;
      }
      end_trial(replica.gradients().device());
    });
    scored_.cut_into_batches(micro_batch_);
  }

  void try_on(at::Device device, bool probes_samples, const RunConfig& config) {
    Replica replica(start_weights_.to(device));
    try_training(replica, micro_batch_);
    static_cast<void>(validate(replica.weights(), 0));
    if (probes_samples && config.sharding.kind == Sharding::Kind::iid)
      all_samples_count_ = hosts_.at(device)->ask({{{"kind", "probe_samples"}}}).head.at("all_count");
    end_trial(device);
  }

  // The start weights and the data come from one run of the file, this host's first.
  void take_weights_and_data(ModelHost& host, const RunConfig& config) {
    loaded_ = host.loaded();
    const Message request{{{"kind", "start_weights"}}};
    const Message weights =
        follows_first_rule_ ? model_in_workers(surveyed_file(seed_), 1)->ask(request) : host.ask(request);
    for (int slot = 0; slot < std::ssize(layout().entries()); ++slot)
      start_weights_.view(slot).view({-1}).copy_(weights.tensors.at(slot));
    lent_->is_in_use() ? deal_lent_data(config) : deal_own_data(host, config);
    scored_.cut_into_batches(micro_batch_);
  }

  void deal_own_data(ModelHost& host, const RunConfig& config) {
    const auto choose = follows_first_rule_ ? evenly_spaced : scattered;
    scored_ = ValidationSet(choose(loaded_.integer("validation"), validation_limit_));
    if (const std::vector<int64_t> shards = loaded_.integers("shards"); !shards.empty()) {
      if (config.sharding.kind != Sharding::Kind::iid)
        throw UsageError(
            fmt::format("'{}' gives each node its own data; leave out --sharding", config.model.name));
      sampler_.emplace(shards, config);
      return;
    }
    sampler_.emplace(training_samples(), config, [&] {
      const at::Tensor labels = host.ask({{{"kind", "labels"}}}).tensors.at(0);
      return std::vector(labels.const_data_ptr<int64_t>(), labels.const_data_ptr<int64_t>() + labels.numel());
    });
  }

  // As for a built-in model, so that the two see and are scored on the same samples.
  void deal_lent_data(const RunConfig& config) {
    const Dataset& data = *lent_->opened().object;
    validation_limit_ = config.validation_limit(lent_->validation().size(), data.shape().classes > 0);
    scored_ = scored_samples(data, lent_->validation(), validation_limit_);
    sampler_.emplace(
        training_samples(), config, [&] { return labels_of(data, lent_->training()); },
        domains_of(lent_->training()));
  }

  PythonFile file_;
  Provenance provenance_;
  std::string label_;
  int64_t micro_batch_;
  bool bf16_;
  int64_t seed_;
  int64_t validation_limit_;
  std::shared_ptr<LentData> lent_;
  bool follows_first_rule_;
  bool is_own_;
  Message survey_;  // {model, layers, roles, flops, warnings, may_keep_state}, and the plan that hosts follow
  Weights start_weights_;
  std::unordered_map<at::Device, std::unique_ptr<ModelHost>> hosts_;
  Message loaded_;                      // the first host's
  std::optional<std::string> retreat_;  // the warning, if it has left the run's devices for the CPU
  bool all_samples_count_ = false;      // as far as a probe can tell; see scoring.py
  ValidationSet scored_;
  std::optional<Sampler> sampler_;
};

}  // namespace

bool is_python_model(const Spec& spec) {
  if (form_of(spec.name) != Form::python) return false;
  const std::string source = normalise_text(read_source(spec.name, "Python file"), spec.name);
  return source.find("STRATEGY") == std::string::npos && source.find("MODEL") != std::string::npos;
}

Provenance describe_python_model(const Spec& spec) {
  PythonFile file(spec.name, "MODEL", /*sandbox=*/false);
  file.load.head["nodes"] = 1;
  Options options(fmt::format("model '{}'", spec.name), spec.settings);
  read_model_options(spec, file, options);
  return {spec.name, options.declared(), file.code};
}

OpenWorkload open_python_workload(const RunConfig& config) {
  PythonFile file(config.model.name, "MODEL", /*sandbox=*/false);
  file.load.head["nodes"] = config.nodes;
  Options options(fmt::format("model '{}'", config.model.name), config.model.settings);
  const bool follows_first_rule = read_model_options(config.model, file, options) == kFirstRule;
  return open_python_workload(
      config, {file, {config.model.name, options.declared(), file.code}, config.data, follows_first_rule});
}

OpenWorkload open_python_workload(const RunConfig& config, PythonModel model) {
  if (config.threads > 1)
    throw UsageError(fmt::format("'{}' has one CPU thread a node; leave out --threads", config.model.name));
  const auto workload = std::make_shared<PythonWorkload>(config, std::move(model));
  OpenWorkload opened = workload->description(config.model.name);
  opened.workload = workload;
  return opened;
}

}  // namespace locogym
