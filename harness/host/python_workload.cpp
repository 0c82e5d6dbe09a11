#include "harness/host/python_workload.hpp"

#include <fmt/format.h>

#include <condition_variable>
#include <filesystem>
#include <mutex>

#include "harness/engine/memory_fit.hpp"
#include "harness/engine/model_workload.hpp"
#include "harness/engine/sampler.hpp"
#include "harness/engine/streams.hpp"
#include "harness/engine/validation_choice.hpp"
#include "harness/host/keywords.hpp"
#include "harness/host/lent_data.hpp"
#include "harness/host/python.hpp"
#include "harness/host/region.hpp"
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

// A child keeps nothing from one pass to the next, so there is one for each core, and any serves any node.
// python/locogym/host/workload/survey.py makes sure of that first, in processes of its own.
class PythonWorkload final : public Workload {
 public:
  explicit PythonWorkload(const RunConfig& config)
      : file_(config.model.name, "MODEL", /*sandbox=*/false),
        options_(fmt::format("model '{}'", config.model.name), config.model.settings),
        label_(std::filesystem::path(config.model.name).filename()),
        micro_batch_(config.micro_batch),
        seed_(config.seed),
        validation_limit_(config.eval_samples),
        lent_(config.data),
        vacancies_(std::min(config.cores, config.nodes)) {
    file_.load.head["nodes"] = config.nodes;
    const bool follows_first_rule = read_model_options(config.model, file_, options_) == kFirstRule;
    survey(config, follows_first_rule);
    if (!lent_.is_in_use() && config.data.text() != RunConfig(Json::object()).data.text()) {
      throw UsageError(fmt::format("'{}' brings its own data; leave out --data {}", config.model.name,
                                   config.data.text()));
    }
    start_first_worker(follows_first_rule);
    lent_.is_in_use() ? deal_lent_data(config) : deal_own_data(config, follows_first_rule);
  }

  // All but the workload.
  [[nodiscard]] OpenWorkload description(const std::string& name) const {
    return {
        .workload = nullptr,
        .model = {name, options_.declared(), file_.code},
        .data = lent_.is_in_use() ? lent_.opened().provenance : Provenance{name, {}, file_.code},
        .data_hash = lent_.is_in_use() ? lent_.opened().object->content_hash() : loaded_.text("data_hash"),
        .validation_limit = validation_limit_,
        .micro_batch = micro_batch_,
        .state_hash = loaded_.text("state_hash"),
        .is_repeatable = loaded_.text("difference").empty(),
        .roles = survey_.head.at("roles"),
        .warnings = warnings_};
  }

  [[nodiscard]] double flops_a_sample() const override { return survey_.head.at("flops"); }
  [[nodiscard]] bool is_bound_to_cpu() const override { return true; }
  [[nodiscard]] const Layout& layout() const override { return *start_weights_.layout; }
  [[nodiscard]] Weights initial_weights() const override { return start_weights_.clone(); }
  [[nodiscard]] int64_t training_samples() const override { return loaded_.integer("training"); }
  [[nodiscard]] int64_t shard_size(int node) const override { return sampler_->shard_size(node); }

  // The child answers with the loss, or an empty tensor; the metrics; and each table's touched rows.
  TrainingScore compute_gradients(Replica& replica, int node, int64_t step) const override {
    int64_t nanoseconds = 0;
    const Message done = with_worker([&](Worker& worker) {
      worker.take_frozen(replica.weights());
      worker.region.copy_from(replica);
      worker.guest.take_nanoseconds();
      const uint64_t seed = random_stream(seed_, Stream::dropout, node, step).bits();
      Message answer = call(worker.guest, {{{"kind", "train"}, {"seed", seed}, {"micro_batch", micro_batch_}},
                                           {at::tensor(sampler_->indices(node, step), at::kLong)}});
      nanoseconds = worker.guest.take_nanoseconds();
      worker.region.copy_to(replica);
      return answer;
    });
    size_t next = 2;
    for (const int table : layout().slots(TensorKind::row_sparse))
      replica.all_touched_rows()[table] = done.tensors.at(next++);
    return {done.tensors[0].numel() > 0 ? done.tensors[0].squeeze() : at::Tensor(), metrics_in(done),
            nanoseconds};
  }

  [[nodiscard]] int64_t validation_batches() const override {
    return (std::ssize(validation_indices_) + micro_batch_ - 1) / micro_batch_;
  }

  // The child answers with the loss and its weight, and the metrics.
  [[nodiscard]] BatchScore validate(const Weights& weights, int64_t batch) const override {
    const at::Tensor indices =
        at::tensor(validation_indices_, at::kLong).slice(0, batch * micro_batch_, (batch + 1) * micro_batch_);
    const Message done = with_worker([&](Worker& worker) {
      worker.take_frozen(weights);
      worker.region.copy_from(weights);
      return call(worker.guest, {{{"kind", "validate"}}, {indices}});
    });
    BatchScore score{.loss = done.tensors.at(0)[0].item<double>(),
                     .weight = done.tensors[0][1].item<double>(),
                     .metrics = metrics_in(done)};
    if (const auto accuracy = score.metrics.extract("accuracy")) score.accuracy = accuracy.mapped();
    return score;
  }

 private:
  struct Worker {
    // `seed`, if there is one, stands in for the survey's choice of how to seed the file.
    explicit Worker(const PythonWorkload& task, std::optional<int64_t> seed = {})
        : region(task.layout()), guest(task.start_, region.descriptor(), {}, task.hooks()) {
      Message request = task.file_.load;
      request.head.update({{"kind", "load_task"}, {"seed", seed ? Json(*seed) : Json()}});
      request.tensors.push_back(task.survey_.tensors.at(0));
      loaded = task.call(guest, request);
    }

    void attach(const Layout& layout) {
      guest.call({{{"kind", "attach"}, {"model", region.describe(layout)}}});
    }

    void take_frozen(const Weights& weights) {
      if (weights.frozen.numel() == 0 || weights.frozen.is_same(frozen)) return;
      guest.call({{{"kind", "frozen"}}, {weights.frozen}});
      frozen = weights.frozen;
    }

    Region region;
    Guest guest;
    Message loaded;     // {training, validation, data_hash, state_hash, difference, shards}
    at::Tensor frozen;  // those that the child has
  };

  [[nodiscard]] Guest::Hooks hooks() const { return {.label = label_, .python = file_.code}; }

  // A child may ask for the run's data meanwhile.
  Message call(Guest& guest, const Message& request) const {
    return guest.call(request, [&](const Message& question) { guest.send(lent_.answer(question)); });
  }

  void deal_own_data(const RunConfig& config, bool follows_first_rule) {
    const auto choose = follows_first_rule ? evenly_spaced : scattered;
    validation_indices_ = choose(loaded_.integer("validation"), validation_limit_);
    if (const std::vector<int64_t> shards = loaded_.integers("shards"); !shards.empty()) {
      if (config.sharding.kind != Sharding::Kind::iid)
        throw UsageError(
            fmt::format("'{}' gives each node its own data; leave out --sharding", config.model.name));
      sampler_.emplace(shards, config);
      return;
    }
    sampler_.emplace(training_samples(), config, [this] {
      const at::Tensor labels = ask({{{"kind", "labels"}}}).tensors.at(0);
      return std::vector(labels.const_data_ptr<int64_t>(), labels.const_data_ptr<int64_t>() + labels.numel());
    });
  }

  // As for a built-in model, so that the two see and are scored on the same samples.
  void deal_lent_data(const RunConfig& config) {
    const Dataset& data = *lent_.opened().object;
    validation_limit_ = config.validation_limit(lent_.validation().size(), data.shape().classes > 0);
    validation_indices_ = scored_samples(data, lent_.validation(), validation_limit_);
    sampler_.emplace(training_samples(), config, [&] { return labels_of(data, lent_.training()); });
  }

  void survey(const RunConfig& config, bool follows_first_rule) {
    Message request = file_.load;
    request.head.update({{"kind", "survey"},
                         {"seed", seed_},
                         {"batch", config.batch},
                         {"micro_batch", micro_batch_},
                         {"follows_first_rule", follows_first_rule}});
    Guest surveyor(start_, -1, {}, hooks());
    survey_ = call(surveyor, request);
    warnings_ = survey_.texts("warnings");
    const auto layout = std::make_shared<Layout>(Region::layout_from(survey_.head.at("model")));
    layout->layers = survey_.text("layers");
    start_weights_ = Weights::initial(layout, 0);
  }

  // The start weights and the data come from one run of the file, this worker's.
  void start_first_worker(bool follows_first_rule) {
    auto first = std::make_unique<Worker>(*this);
    const Message request{{{"kind", "start_weights"}}};
    const Message weights =
        follows_first_rule ? Worker(*this, seed_).guest.call(request) : first->guest.call(request);
    for (int slot = 0; slot < std::ssize(layout().entries()); ++slot)
      start_weights_.view(slot).view({-1}).copy_(weights.tensors.at(slot));
    loaded_ = first->loaded;
    if (const std::string difference = loaded_.text("difference"); !difference.empty()) {
      warnings_.push_back(difference + " So one process serves all nodes, and this run cannot be repeated.");
      vacancies_ = 1;
    }
    first->attach(layout());
    idle_.push_back(std::move(first));
  }

  [[nodiscard]] std::unique_ptr<Worker> further_worker() const {
    auto worker = std::make_unique<Worker>(*this);
    if (worker->loaded.text("state_hash") != loaded_.text("state_hash"))
      throw std::runtime_error(worker->loaded.text("difference") + " Or run it with --cores 1.");
    worker->attach(layout());
    return worker;
  }

  Message ask(const Message& request) const {
    return with_worker([&](Worker& worker) { return call(worker.guest, request); });
  }

  // A worker in which `work` throws is not used again.
  template <class Work>
  std::invoke_result_t<Work, Worker&> with_worker(Work work) const {
    std::unique_ptr<Worker> worker;
    {
      std::unique_lock lock(mutex_);
      returned_.wait(lock, [&] { return vacancies_ > 0; });
      --vacancies_;
      if (!idle_.empty()) {
        worker = std::move(idle_.back());
        idle_.pop_back();
      }
    }
    try {
      if (!worker) worker = further_worker();
      auto result = work(*worker);
      give_back(std::move(worker));
      return result;
    } catch (...) {
      give_back(nullptr);
      throw;
    }
  }

  void give_back(std::unique_ptr<Worker> worker) const {
    const std::scoped_lock lock(mutex_);
    if (worker) idle_.push_back(std::move(worker));
    ++vacancies_;
    returned_.notify_one();
  }

  PythonFile file_;
  Options options_;
  std::string label_;
  GuestStarter start_ = python_starter();
  int64_t micro_batch_;
  int64_t seed_;
  int64_t validation_limit_;
  mutable LentData lent_;
  Weights start_weights_;
  Message survey_;  // {model, layers, roles, flops, warnings}, and the plan that workers follow
  Message loaded_;  // the first worker's
  std::vector<std::string> warnings_;
  std::vector<int64_t> validation_indices_;
  std::optional<Sampler> sampler_;

  mutable std::mutex mutex_;
  mutable std::condition_variable returned_;
  mutable int vacancies_;
  mutable std::vector<std::unique_ptr<Worker>> idle_;
};

// A workload in a child process computes as its own code says.
void refuse_native_settings(const RunConfig& config) {
  if ((config.devices != "cpu" && config.devices != "auto") || config.bf16 || config.fits_micro_batch ||
      config.threads > 1) {
    throw UsageError(
        fmt::format("'{}' runs in fp32 on one CPU thread a node; leave out --devices, --precision, --threads "
                    "and --micro-batch auto",
                    config.model.name));
  }
}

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
  refuse_native_settings(config);
  const auto workload = std::make_shared<PythonWorkload>(config);
  require_room_for_replicas(workload->layout(), config);
  OpenWorkload opened = workload->description(config.model.name);
  opened.workload = workload;
  return opened;
}

}  // namespace locogym
