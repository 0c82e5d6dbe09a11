#include <c10/core/DeviceGuard.h>

#include <mutex>

#include "harness/host/model_host.hpp"
#include "harness/host/region.hpp"
#include "harness/host/shared_strategy.hpp"

namespace locogym {
namespace {

// One run of the file serves all of a device's nodes. It is a resident as a strategy's node is, and so has
// modules and generators of its own. The other half is python/locogym/host/sharing/device_worker.py.
class ModelOnDevice final : public ModelHost, private Desk {
 public:
  ModelOnDevice(ModelFile file, at::Device device)
      : file_(std::move(file)),
        device_(device),
        resident_(shared_interpreter().admit(*this, device)),
        loaded_(ask(file_.load)) {}

  Message loaded() override { return loaded_; }

  Message ask(const Message& request) override {
    const std::scoped_lock lock(mutex_);
    return answer(request);
  }

  Message train(Replica& replica, const Message& request) override {
    return pass(request, replica.weights(), replica.gradients());
  }

  // A forward pass may write to its weights, as nn.Embedding's max_norm does, so it is given a copy.
  Message validate(const Weights& weights, const Message& request) override {
    Weights copy = weights;
    copy.parameters = weights.parameters.clone();
    return pass(request, copy, copy.parameters);
  }

 private:
  Message pass(Message request, const Weights& weights, const at::Tensor& gradients) {
    const std::scoped_lock lock(mutex_);
    if (!std::exchange(is_attached_, true))
      answer({{{"kind", "attach"}, {"model", describe_tensors(*file_.layout)}}});
    request.tensors.insert(request.tensors.end(), {weights.frozen, weights.parameters, gradients,
                                                   weights.buffers, weights.counters});
    return answer(request);
  }

  Message answer(const Message& request) {
    const c10::DeviceGuard plain_cuda_means(device_);
    Message reply = resident_->answer(request);
    note_files(file_.code, reply);
    if (reply.head.contains("misfit")) {
      throw std::runtime_error("it " + reply.text("misfit") +
                               ", and so needs processes of its own, which only --devices cpu gives it");
    }
    require_done(reply);
    if (reply.head.contains("out_of_memory")) C10_THROW_ERROR(OutOfMemoryError, reply.text("out_of_memory"));
    return reply;
  }

  static std::logic_error no_node() { return std::logic_error("a model has no communicator"); }

  Message wait(const Message& question) override { return file_.lent->answer(question); }
  void issue(const Message& /*message*/) override { throw no_node(); }
  std::vector<int> all_reduce(const at::Tensor& /*tensor*/, Reduce /*reduce*/) override { throw no_node(); }
  void await_turn() override {}
  void begin_turn() override {}
  void print(std::string line) override { show_line(file_.label, line); }

  ModelFile file_;
  at::Device device_;
  std::mutex mutex_;
  bool is_attached_ = false;  // until then the model has the start weights
  std::unique_ptr<Resident> resident_;
  Message loaded_;
};

}  // namespace

std::unique_ptr<ModelHost> model_on_device(ModelFile file, at::Device device) {
  return std::make_unique<ModelOnDevice>(std::move(file), device);
}

}  // namespace locogym
