#include <condition_variable>
#include <mutex>

#include "harness/host/model_host.hpp"
#include "harness/host/python.hpp"
#include "harness/host/region.hpp"

namespace locogym {
namespace {

// A child keeps nothing from one pass to the next, so there is one for each core, and any serves any node.
// python/locogym/host/workload/survey.py makes sure of that first, in processes of its own.
class ModelInWorkers final : public ModelHost {
 public:
  ModelInWorkers(ModelFile file, int most) : file_(std::move(file)), vacancies_(most) {}

  Message loaded() override {
    const std::scoped_lock lock(mutex_);
    if (!loaded_) {
      loaded_ = idle_.emplace_back(std::make_unique<Worker>(file_))->loaded;
      if (!loaded_->text("difference").empty()) vacancies_ = 1;
    }
    return *loaded_;
  }

  Message ask(const Message& request) override {
    return with_worker([&](Worker& worker) { return worker.call(request); });
  }

  Message train(Replica& replica, const Message& request) override {
    return with_worker([&](Worker& worker) {
      worker.ready_for(replica.weights());
      worker.region.copy_from(replica);
      worker.guest.take_nanoseconds();
      Message done = worker.call(request);
      done.head["nanoseconds"] = worker.guest.take_nanoseconds();
      worker.region.copy_to(replica);
      return done;
    });
  }

  Message validate(const Weights& weights, const Message& request) override {
    return with_worker([&](Worker& worker) {
      worker.ready_for(weights);
      worker.region.copy_from(weights);
      return worker.call(request);
    });
  }

 private:
  struct Worker {
    explicit Worker(const ModelFile& file)
        : lent(file.lent),
          region(*file.layout),
          guest(python_starter(), region.descriptor(), {}, {.label = file.label, .python = file.code}),
          loaded(call(file.load)) {}

    // The child may ask for the run's data meanwhile.
    Message call(const Message& request) {
      return guest.call(request, [&](const Message& question) { guest.send(lent->answer(question)); });
    }

    // Until its first pass, the child's model has the start weights.
    void ready_for(const Weights& weights) {
      if (!std::exchange(is_attached, true))
        guest.call({{{"kind", "attach"}, {"model", region.describe(*weights.layout)}}});
      if (weights.frozen.numel() == 0 || weights.frozen.is_same(frozen)) return;
      guest.call({{{"kind", "frozen"}}, {weights.frozen}});
      frozen = weights.frozen;
    }

    std::shared_ptr<LentData> lent;
    Region region;
    Guest guest;
    Message loaded;
    bool is_attached = false;
    at::Tensor frozen;  // those that the child has
  };

  [[nodiscard]] std::unique_ptr<Worker> further_worker(const Message& first) const {
    auto worker = std::make_unique<Worker>(file_);
    if (worker->loaded.text("state_hash") != first.text("state_hash"))
      throw std::runtime_error(worker->loaded.text("difference") + " Or run it with --cores 1.");
    return worker;
  }

  // A worker in which `work` throws is not used again.
  Message with_worker(const std::function<Message(Worker&)>& work) {
    const Message first = loaded();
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
      if (!worker) worker = further_worker(first);
      Message done = work(*worker);
      give_back(std::move(worker));
      return done;
    } catch (...) {
      give_back(nullptr);
      throw;
    }
  }

  void give_back(std::unique_ptr<Worker> worker) {
    const std::scoped_lock lock(mutex_);
    if (worker) idle_.push_back(std::move(worker));
    ++vacancies_;
    returned_.notify_one();
  }

  ModelFile file_;
  std::mutex mutex_;
  std::condition_variable returned_;
  std::optional<Message> loaded_;
  int vacancies_;
  std::vector<std::unique_ptr<Worker>> idle_;
};

}  // namespace

std::unique_ptr<ModelHost> model_in_workers(ModelFile file, int most) {
  return std::make_unique<ModelInWorkers>(std::move(file), most);
}

}  // namespace locogym
