#include "harness/host/shared_strategy.hpp"

#include <dlfcn.h>
#include <fmt/format.h>

#include <variant>

#include "harness/base/installation.hpp"
#include "harness/base/resources.hpp"
#include "harness/host/interpreter.hpp"
#include "harness/host/python.hpp"
#include "harness/host/region.hpp"
#include "harness/host/relay.hpp"
#include "locogym/strategy.hpp"

namespace locogym {
namespace {

// Or why it does not start.
std::variant<Interpreter*, std::string> start_interpreter() {
  for (const auto& [name, value] : python_environment()) setenv(name.c_str(), value.c_str(), /*overwrite=*/1);
  try {
    const auto require = [](void* found) {
      return found != nullptr ? found : throw std::runtime_error(dlerror());
    };
    require(dlopen(Installation::python_library().c_str(), RTLD_NOW | RTLD_GLOBAL));
    void* module = require(dlopen(Installation::python_extension().c_str(), RTLD_NOW));
    const auto start = reinterpret_cast<InterpreterStarter>(require(dlsym(module, kInterpreterStarter)));
    return start(Installation::python(), Installation::python_path());
  } catch (const std::exception& error) {
    return fmt::format("cannot start Python in this process: {}", error.what());
  }
}

Interpreter& interpreter() {
  try {
    return shared_interpreter();
  } catch (const std::runtime_error& error) {
    throw UsageError(fmt::format("{}\n--hosting process does without it.", error.what()));
  }
}

Message ask(Resident& resident, const Message& request, Misfit& misfit, const std::optional<Code>& code) {
  Message reply = resident.answer(request);
  if (code) note_files(*code, reply);
  if (reply.head.contains("misfit")) {
    misfit.note(reply.text("misfit"));
    throw std::runtime_error(fmt::format("it {}, and so needs a process for each node; add --hosting process",
                                         reply.text("misfit")));
  }
  require_done(reply);
  return reply;
}

// The node is charged its thread's CPU time, or its stream's, as for a strategy in C++.
class SharedStrategy final : public RequestedStrategy, private Desk {
 public:
  SharedStrategy(std::shared_ptr<const Hosting> hosting, std::shared_ptr<Misfit> misfit, const Seat& seat)
      : RequestedStrategy(seat.node),
        hosting_(std::move(hosting)),
        misfit_(std::move(misfit)),
        endpoint_(seat.endpoint),
        relay_(node_, endpoint_, memory_bytes(), node_.flat_parameters().device()),
        resident_(interpreter().admit(*this, node_.flat_parameters().device())) {
    const Replica& replica = node_.replica();
    const Weights& weights = replica.weights();
    Message request = load_request(*hosting_, node_, describe_tensors(replica.layout()));
    request.head["prefers_bf16"] = node_.prefers_bf16();  // a child process has no GPU
    request.tensors.insert(request.tensors.end(),
                           {weights.parameters, replica.gradients(), weights.buffers, weights.counters});
    load(request);
  }

 private:
  Message ask_outside_training(const Message& request) override {
    return ask(*resident_, request, *misfit_, hosting_->python);
  }

  Message train(const Message& request) override {
    Message done = ask(*resident_, request, *misfit_, hosting_->python);
    relay_.forget(done);
    if (done.head.contains("uncharged_nanoseconds")) endpoint_.charge(-done.integer("uncharged_nanoseconds"));
    return done;
  }

  void issue(const Message& message) override {
    if (message.text("kind") != "folded") return relay_.issue(message);
    relay_.forget(message);
    endpoint_.end_fold(message.tensors.empty() ? at::Tensor() : message.tensors.front());
  }
  Message wait(const Message& message) override {
    return message.text("kind") == "fold" ? relay_.wait_to_fold(message) : relay_.wait(message);
  }
  std::vector<int> all_reduce(const at::Tensor& tensor, Reduce reduce) override {
    node_.comm().all_reduce(tensor, reduce);
    return endpoint_.last_absent;
  }
  void await_turn() override { endpoint_.lap(/*in_model=*/false); }
  void begin_turn() override { endpoint_.restart_clock(); }
  void print(std::string line) override {
    show_line(fmt::format("node {}", node_.rank()), line);
    node_.print(std::move(line));
  }

  std::shared_ptr<const Hosting> hosting_;
  std::shared_ptr<Misfit> misfit_;
  Endpoint& endpoint_;
  Relay relay_;
  std::unique_ptr<Resident> resident_;
};

// Python refuses to communicate outside training, so it is asked only to print.
class VisitorsDesk final : public Desk {
  static std::logic_error no_node() { return std::logic_error("a visitor has no communicator"); }

  void issue(const Message& /*message*/) override { throw no_node(); }
  Message wait(const Message& /*message*/) override { throw no_node(); }
  std::vector<int> all_reduce(const at::Tensor& /*tensor*/, Reduce /*reduce*/) override { throw no_node(); }
  void await_turn() override {}
  void begin_turn() override {}
  void print(std::string line) override { show_line("loading", line); }
};

}  // namespace

void Misfit::note(const std::string& deed) {
  const std::scoped_lock lock(mutex_);
  if (!deed_) deed_ = deed;
}

std::optional<std::string> Misfit::deed() const {
  const std::scoped_lock lock(mutex_);
  return deed_;
}

std::optional<std::string> why_no_shared_interpreter() {
  const std::filesystem::path chosen = Installation::python();
  if (!is_python_of_the_build())
    return fmt::format("'{}' is another Python than locogym was built for", chosen.string());
  if (const auto library = Installation::python_library();
      library.extension() == ".a" || !std::filesystem::exists(library))
    return fmt::format("'{}' has no shared library", chosen.string());
  return std::nullopt;
}

Interpreter& shared_interpreter() {
  static const auto started = start_interpreter();  // a second try would meet what the first has left
  if (const auto* failure = std::get_if<std::string>(&started)) throw std::runtime_error(*failure);
  return *std::get<Interpreter*>(started);
}

StrategyMaker shared_strategy(const Hosting& hosting, std::shared_ptr<Misfit> misfit) {
  interpreter();
  return [shared = std::make_shared<const Hosting>(hosting), misfit = std::move(misfit)](const Seat& seat) {
    return std::make_shared<SharedStrategy>(shared, misfit, seat);
  };
}

void with_visitor(Misfit& misfit, const std::function<void(const Asker&)>& requests) {
  VisitorsDesk desk;
  const std::unique_ptr<Resident> visitor = interpreter().admit(desk, at::kCPU);
  requests([&](const Message& request) { return ask(*visitor, request, misfit, std::nullopt); });
}

}  // namespace locogym
