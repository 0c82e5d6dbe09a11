#include "harness/host/python_workload.hpp"

#include <fmt/format.h>

#include <condition_variable>
#include <filesystem>
#include <mutex>

#include "harness/engine/sampler.hpp"
#include "harness/engine/streams.hpp"
#include "harness/host/node_time.hpp"
#include "harness/host/python.hpp"
#include "harness/host/region.hpp"

namespace locogym {
namespace {

// A child keeps nothing from one pass to the next, so there is one for each core, and any serves any node.
class PythonWorkload final : public Workload {
 public:
  explicit PythonWorkload(const RunConfig& config)
      : file_(config.model.name, "MODEL", /*sandbox=*/false),
        label_(std::filesystem::path(config.model.name).filename()),
        micro_batch_(config.micro_batch),
        seed_(config.seed),
        vacancies_(std::min(config.cores, config.nodes)) {
    read_model();
    const Message data = ask({{{"kind", "describe_data"}}});
    training_samples_ = data.integer("training");
    validation_indices_ = evenly_spaced(data.integer("validation"), config.eval_samples);
    data_hash_ = data.text("hash");
    sampler_.emplace(training_samples_, config, [this] {
      const at::Tensor labels = ask({{{"kind", "labels"}}}).tensors.at(0);
      return std::vector(labels.const_data_ptr<int64_t>(), labels.const_data_ptr<int64_t>() + labels.numel());
    });
  }

  [[nodiscard]] const std::string& source_hash() const { return file_.sha256; }
  [[nodiscard]] const std::string& data_hash() const { return data_hash_; }

  [[nodiscard]] const Layout& layout() const override { return *start_weights_.layout; }
  [[nodiscard]] Weights initial_weights() const override { return start_weights_.clone(); }
  [[nodiscard]] int64_t training_samples() const override { return training_samples_; }

  at::Tensor compute_gradients(Replica& replica, int node, int64_t step) const override {
    return with_worker([&](Worker& worker) {
      worker.take_frozen(replica.weights());
      worker.region.copy_from(replica);
      worker.guest.take_nanoseconds();
      const uint64_t seed = random_stream(seed_, Stream::dropout, node, step).bits();
      const Message done =
          worker.guest.call({{{"kind", "train"}, {"seed", seed}, {"micro_batch", micro_batch_}},
                             {at::tensor(sampler_->indices(node, step), at::kLong)}});
      charge_this_node(worker.guest.take_nanoseconds());
      worker.region.copy_to(replica);
      return done.tensors.at(0).squeeze();
    });
  }

  [[nodiscard]] int64_t validation_batches() const override {
    return (std::ssize(validation_indices_) + micro_batch_ - 1) / micro_batch_;
  }

  [[nodiscard]] BatchScore validate(const Weights& weights, int64_t batch) const override {
    const at::Tensor indices =
        at::tensor(validation_indices_, at::kLong).slice(0, batch * micro_batch_, (batch + 1) * micro_batch_);
    const at::Tensor score = with_worker([&](Worker& worker) {
      worker.take_frozen(weights);
      worker.region.copy_from(weights);
      return worker.guest.call({{{"kind", "validate"}}, {indices}}).tensors.at(0);
    });
    return {.loss = score[0].item<double>(),
            .accuracy = score.numel() > 1 ? std::optional(score[1].item<double>()) : std::nullopt,
            .samples = indices.numel()};
  }

 private:
  struct Worker {
    explicit Worker(const PythonWorkload& task)
        : region(task.layout()), guest(task.start_, region.descriptor(), {}, {task.label_}) {
      // With one seed whatever the run's, so that data drawn at random is the same for all runs.
      guest.call(task.load_request(0));
      guest.call({{{"kind", "attach"}, {"model", region.describe(task.layout())}}});
    }

    void take_frozen(const Weights& weights) {
      if (weights.frozen.numel() == 0 || weights.frozen.is_same(frozen)) return;
      guest.call({{{"kind", "frozen"}}, {weights.frozen}});
      frozen = weights.frozen;
    }

    Region region;
    Guest guest;
    at::Tensor frozen;  // those that the child has
  };

  [[nodiscard]] Message load_request(int64_t seed) const {
    Message request = file_.load;
    request.head.update({{"kind", "load_task"}, {"seed", seed}});
    return request;
  }

  // By running the file once under the run's seed.
  void read_model() {
    Guest guest(start_, -1, {}, {label_});
    guest.call(load_request(seed_));
    const Message model = guest.call({{{"kind", "describe_model"}}});
    start_weights_ = Weights::initial(std::make_shared<Layout>(Region::layout_from(model.head["model"])), 0);
    for (int slot = 0; slot < std::ssize(layout().entries()); ++slot)
      start_weights_.view(slot).view({-1}).copy_(model.tensors.at(slot));
  }

  Message ask(const Message& request) const {
    return with_worker([&](Worker& worker) { return worker.guest.call(request); });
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
      if (!worker) worker = std::make_unique<Worker>(*this);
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
  std::string label_;
  GuestStarter start_ = python_starter();
  int64_t micro_batch_;
  int64_t seed_;
  Weights start_weights_;
  int64_t training_samples_ = 0;
  std::vector<int64_t> validation_indices_;
  std::string data_hash_;
  std::optional<Sampler> sampler_;

  mutable std::mutex mutex_;
  mutable std::condition_variable returned_;
  mutable int vacancies_;
  mutable std::vector<std::unique_ptr<Worker>> idle_;
};

}  // namespace

OpenWorkload open_python_workload(const RunConfig& config) {
  const std::string& name = config.model.name;
  if (!config.model.settings.empty()) {
    throw UsageError(fmt::format("'{}' is a Python file, which takes no options; set '{}' in it", name,
                                 config.model.settings.begin()->first));
  }
  if (config.data.text() != RunConfig(Json::object()).data.text()) {
    throw UsageError(fmt::format("'{}' brings its own data; leave out --data {}", name, config.data.text()));
  }
  const auto workload = std::make_shared<PythonWorkload>(config);
  return {workload,
          {name, {}, workload->source_hash()},
          {name, {}, workload->source_hash()},
          workload->data_hash()};
}

}  // namespace locogym
