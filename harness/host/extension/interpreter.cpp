#include "harness/host/interpreter.hpp"

#include <ATen/Context.h>
#include <ATen/ThreadLocalState.h>
#include <ATen/core/grad_mode.h>

#include <csignal>
#include <mutex>

#include "harness/host/extension/bindings.hpp"

namespace locogym {
namespace {

// Holds Python's lock. A thread keeps one Python state for good, and with it its threading.local values.
class InPython {
 public:
  InPython() {
    if (PyGILState_GetThisThreadState() == nullptr) {
      PyGILState_Ensure();
    } else {
      PyEval_RestoreThread(PyGILState_GetThisThreadState());
    }
  }
  InPython(const InPython&) = delete;
  InPython& operator=(const InPython&) = delete;
  ~InPython() { PyEval_SaveThread(); }
};

Message message_from(const std::string& head, std::vector<at::Tensor> tensors) {
  for (at::Tensor& tensor : tensors) tensor = tensor.detach().resolve_conj().resolve_neg().reshape({-1});
  return {Json::parse(head), std::move(tensors)};
}

class NodeResident;

// Python's own lock is not enough: PyTorch gives that up in every operation, and what is global in the
// interpreter must stay one node's until it waits.
struct Turns {
  std::mutex mutex;
  NodeResident* occupant = nullptr;  // whose state the interpreter holds
};

// The other half is python/locogym/host/sharing/resident.py.
class NodeResident final : public Resident {
 public:
  NodeResident(Turns& turns, Desk& desk, at::Device device)
      : turns_(turns), desk_(desk), generators_{at::globalContext().defaultGenerator(at::kCPU)} {
    if (!device.is_cpu()) generators_.push_back(at::globalContext().defaultGenerator(device));
    const at::AutoGradMode as_in_python(true);
    modes_.emplace();
    const std::scoped_lock turn(turns_.mutex);
    const InPython locked;
    self_ = py::module_::import("locogym.host.sharing.resident")
                .attr("Resident")(py::cast(this, py::return_value_policy::reference), device.str());
  }
  NodeResident(const NodeResident&) = delete;
  NodeResident& operator=(const NodeResident&) = delete;

  ~NodeResident() override {  // NOLINT(bugprone-exception-escape): close() lets none out
    const std::scoped_lock turn(turns_.mutex);
    const InPython locked;
    move_in();
    self_.attr("close")();
    self_ = {};
    turns_.occupant = nullptr;
  }

  Message answer(const Message& request) override {
    const std::scoped_lock turn(turns_.mutex);
    const InPython locked;
    // Autograd, autocast and the like are as the strategy left them, and as the harness had them afterwards.
    const at::ThreadLocalStateGuard own_modes(*modes_);
    move_in();
    desk_.begin_turn();
    const auto [head, tensors] = self_.attr("answer")(dump(request.head), request.tensors)
                                     .cast<std::pair<std::string, std::vector<at::Tensor>>>();
    modes_.emplace();
    if (unwinding_) std::rethrow_exception(unwinding_);
    return {Json::parse(head), tensors};
  }

  // For Python to call.
  void issue(const std::string& head, std::vector<at::Tensor> tensors) {
    or_unwind([&] { desk_.issue(message_from(head, std::move(tensors))); });
  }
  std::pair<std::string, std::vector<at::Tensor>> wait(const std::string& head) {
    Message reply;
    out_of_turn([&] { reply = desk_.wait({Json::parse(head)}); });
    return {dump(reply.head), std::move(reply.tensors)};
  }
  void all_reduce(const at::Tensor& tensor, bool is_mean) {
    out_of_turn([&] { desk_.all_reduce(tensor, is_mean ? Reduce::mean : Reduce::sum); });
  }
  void print(std::string line) { desk_.print(std::move(line)); }
  [[nodiscard]] std::vector<at::Generator> device_generators() const {
    return {generators_.begin() + 1, generators_.end()};
  }

 private:
  void move_in() {
    if (turns_.occupant == this) return;
    if (NodeResident* former = std::exchange(turns_.occupant, this)) {
      former->generator_states_.clear();
      for (const at::Generator& generator : former->generators_)
        former->generator_states_.push_back(generator.get_state());
    }
    for (size_t i = 0; i < generator_states_.size(); ++i) generators_[i].set_state(generator_states_[i]);
    self_.attr("move_in")();
  }

  template <class Work>
  void keep_error_of(const Work& work) {
    if (unwinding_) return;
    try {
      const at::NoGradGuard as_in_the_harness;
      work();
    } catch (...) {
      unwinding_ = std::current_exception();
    }
  }

  void unwind_on_error() const {
    if (!unwinding_) return;
    PyErr_SetString(PyExc_SystemExit, "the run has ended");
    throw py::error_already_set();
  }

  template <class Work>
  void or_unwind(const Work& work) {
    keep_error_of(work);
    unwind_on_error();
  }

  template <class Work>
  void out_of_turn(const Work& work) {
    {
      const py::gil_scoped_release unlocked;
      turns_.mutex.unlock();
      keep_error_of(work);
      turns_.mutex.lock();
    }
    move_in();
    desk_.begin_turn();
    unwind_on_error();
  }

  Turns& turns_;
  Desk& desk_;
  std::vector<at::Generator> generators_;     // PyTorch's default ones, which all nodes use
  std::vector<at::Tensor> generator_states_;  // this node's, while another has moved in
  std::optional<at::ThreadLocalState> modes_;
  std::exception_ptr unwinding_;
  py::object self_;
};

class EmbeddedInterpreter final : public Interpreter {
 public:
  EmbeddedInterpreter(const std::filesystem::path& python, const std::string& packages) {
    struct sigaction on_interrupt{};
    sigaction(SIGINT, nullptr, &on_interrupt);
    initialise(python, packages);
    std::string failure;
    try {
      py::module_::import("locogym.host.sharing.start").attr("start")();
    } catch (const py::error_already_set& error) {
      failure = error.what();
    }
    PyEval_SaveThread();
    sigaction(SIGINT, &on_interrupt, nullptr);  // which importing `signal` takes
    if (!failure.empty()) throw std::runtime_error(failure);
  }

  std::unique_ptr<Resident> admit(Desk& desk, at::Device device) override {
    return std::make_unique<NodeResident>(turns_, desk, device);
  }

 private:
  // As host/python.cpp starts a child.
  static void initialise(const std::filesystem::path& python, const std::string& packages) {
    const auto require = [](const PyStatus& status) {
      if (PyStatus_Exception(status) != 0)
        throw std::runtime_error(status.err_msg != nullptr ? status.err_msg : "it exited");
    };
    PyPreConfig early;
    PyPreConfig_InitPythonConfig(&early);
    early.utf8_mode = 1;
    early.configure_locale = 0;
    require(Py_PreInitialize(&early));
    PyConfig config;
    PyConfig_InitPythonConfig(&config);
    config.install_signal_handlers = config.configure_c_stdio = config.write_bytecode = 0;
    config.buffered_stdio = 0;
    config.safe_path = config.use_hash_seed = 1;
    config.hash_seed = 0;
    require(PyConfig_SetBytesString(&config, &config.program_name, python.c_str()));
    require(PyConfig_SetBytesString(&config, &config.pythonpath_env, packages.c_str()));
    require(Py_InitializeFromConfig(&config));
    PyConfig_Clear(&config);
  }

  Turns turns_;
};

}  // namespace

void bind_interpreter(py::module_& module) {
  py::class_<NodeResident>(module, "Desk")
      .def("issue", &NodeResident::issue)
      .def("wait", &NodeResident::wait)
      .def("all_reduce", &NodeResident::all_reduce)
      .def("print", &NodeResident::print)
      .def("device_generators", &NodeResident::device_generators);
}

// An InterpreterStarter. The interpreter lasts as long as the process.
extern "C" [[gnu::visibility("default")]] Interpreter* locogym_start_interpreter(
    const std::filesystem::path& python, const std::string& packages) {
  return new EmbeddedInterpreter(python, packages);
}

}  // namespace locogym
