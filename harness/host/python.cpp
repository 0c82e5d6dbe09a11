#include "harness/host/python.hpp"

#include <dlfcn.h>
#include <fmt/format.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <mutex>

#include "build_info.hpp"
#include "harness/base/installation.hpp"
#include "harness/plugins/compiler.hpp"
#include "locogym/files.hpp"
#include "locogym/hash.hpp"

namespace locogym {
namespace {

namespace fs = std::filesystem;

constexpr const char* kPackagesInSandbox = "/locogym/python";

// A wheel's torch may be in the user's own folder of packages, which Python finds only from their home.
std::string python_path_in_sandbox() {
  if (!build_info::kIsWheel) return kPackagesInSandbox;
  return fmt::format("{}:{}", kPackagesInSandbox, Installation::torch().parent_path().string());
}

Command python_command(std::vector<std::string> arguments, bool sandbox) {
  arguments.insert(arguments.begin(),
                   {fs::absolute(Installation::python()), "-B", "-P", "-u", "-m", "locogym.host"});
  Command command{.arguments = std::move(arguments), .environment = single_threaded_environment()};
  command.environment.merge(python_environment());
  command.environment.insert(
      {{"PYTHONPATH", sandbox ? python_path_in_sandbox() : Installation::python_path()},
       {"PYTHONHASHSEED", "0"},
       {"PYTHONUTF8", "1"},
       {"PYTHON_COLORS", "0"}});
  // A torch from pip would load the system's C++ library first, which may be too old for the extension
  // module.
  if (Dl_info library{}; !build_info::kIsWheel && is_python_of_the_build() &&
                         dladdr(reinterpret_cast<void*>(&std::terminate), &library) != 0)
    command.environment["LOCOGYM_CXX_LIBRARY"] = fs::path(library.dli_fname).lexically_normal();
  command.environment["CUDA_VISIBLE_DEVICES"] = "";  // time on a GPU would not be charged
  return command;
}

Sandbox python_sandbox(const SandboxLimits& limits) {
  Sandbox sandbox(Sandbox::Tenant::strategy, limits);
  // In a virtual environment these two have different prefixes.
  const fs::path named = fs::absolute(Installation::python());
  const fs::path real = fs::canonical(named);
  for (const fs::path& python : {named, real})
    sandbox.show_parts(python.parent_path().parent_path(),
                       {
                           "lib", "lib64", "pyvenv.cfg",
                           "bin/torch_shm_manager"  // importing torch looks for it
                       });
  if (build_info::kIsWheel) sandbox.show(Installation::torch().parent_path());
  sandbox.show(real);
  if (named != real) sandbox.add({"--symlink", real, named});
  sandbox.show_at(Installation::python_packages() / "locogym", fs::path(kPackagesInSandbox) / "locogym");
  sandbox.show_own_libraries();
  sandbox.show(Installation::python_extension());
  return sandbox;
}

// An interpreter that forks children on request; see python/locogym/host/forking.py.
class ForkServer {
 public:
  // The answer is a number. Thread-safe.
  int ask(const std::string& request, const std::vector<int>& descriptors = {}) {
    const std::scoped_lock lock(mutex_);
    if (!process_) start();
    iovec data{const_cast<char*>(request.data()), request.size()};
    alignas(cmsghdr) std::array<char, CMSG_SPACE(8 * sizeof(int))> control{};
    msghdr header{};
    header.msg_iov = &data;
    header.msg_iovlen = 1;
    if (const size_t bytes = descriptors.size() * sizeof(int); bytes > 0) {
      header.msg_control = control.data();
      header.msg_controllen = CMSG_SPACE(bytes);
      cmsghdr* rights = CMSG_FIRSTHDR(&header);
      rights->cmsg_level = SOL_SOCKET;
      rights->cmsg_type = SCM_RIGHTS;
      rights->cmsg_len = CMSG_LEN(bytes);
      std::memcpy(CMSG_DATA(rights), descriptors.data(), bytes);
    }
    int answer = 0;
    if (TEMP_FAILURE_RETRY(sendmsg(socket_.number(), &header, MSG_NOSIGNAL)) < 0 ||
        TEMP_FAILURE_RETRY(recv(socket_.number(), &answer, sizeof answer, 0)) != sizeof answer) {
      throw std::runtime_error(
          fmt::format("Python has ended. If '{}' has no PyTorch, set LOCOGYM_PYTHON to one that has.",
                      Installation::python().string()));
    }
    return answer;
  }

 private:
  void start() {
    std::array<int, 2> ends{};
    checked_call(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()),
                 "make a socket for Python");
    socket_ = Descriptor(ends[0]);
    const Descriptor theirs(ends[1]);
    Command command = python_command({"fork"}, /*sandbox=*/false);
    command.descriptors = {{kChildSocket, theirs.number()}};
    process_.emplace(std::move(command));
  }

  std::mutex mutex_;
  Descriptor socket_;
  std::optional<ChildProcess> process_;
};

class ForkedProcess final : public OwnedProcess {
 public:
  ForkedProcess(std::shared_ptr<ForkServer> server, const std::map<int, int>& descriptors)
      : server_(std::move(server)) {
    std::string request = "fork";
    std::vector<int> ours;
    for (const auto& [theirs, number] : descriptors) {
      request += fmt::format(" {}", theirs);
      ours.push_back(number);
    }
    id_ = server_->ask(request, ours);
  }
  ForkedProcess(const ForkedProcess&) = delete;
  ForkedProcess& operator=(const ForkedProcess&) = delete;

  ~ForkedProcess() override {
    try {
      server_->ask(fmt::format("kill {}", id_));
      remove_openmp_file(id_);
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): its children die with the server
    }
  }

  std::optional<Exit> ended() override {
    constexpr int kRunning = 256;
    const int code = server_->ask(fmt::format("poll {}", id_));
    if (code == kRunning) return std::nullopt;
    return code < 0 ? Exit{.signal = -code} : Exit{.status = code};
  }

 private:
  std::shared_ptr<ForkServer> server_;
  int id_;
};

}  // namespace

std::map<std::string, std::string> single_threaded_environment() {
  // Each of malloc's arenas reserves 64 MB, which a sandbox would count.
  return {{"OMP_NUM_THREADS", "1"},
          {"MKL_NUM_THREADS", "1"},
          {"OPENBLAS_NUM_THREADS", "1"},
          {"MALLOC_ARENA_MAX", "2"}};
}

bool is_python_of_the_build() {
  if (build_info::kIsWheel) return true;  // whose launcher refuses any other
  const fs::path chosen = fs::absolute(Installation::python());
  const fs::path built = Installation::locate(build_info::kPython);
  // A virtual environment's python is a link to its base's, with other packages.
  std::error_code absent;
  return fs::equivalent(chosen, built, absent) &&
         fs::equivalent(chosen.parent_path(), built.parent_path(), absent);
}

std::map<std::string, std::string> python_environment() {
  // torch.compile would start a compiler, which no sandbox allows, and the bits must not depend on the
  // sandbox. NumPy may bring an OpenBLAS of its own.
  return {
      {"TORCHDYNAMO_DISABLE", "1"}, {"OPENBLAS_NUM_THREADS", "1"}, {"LOCOGYM_PREFIX", installation_prefix()}};
}

PythonFile::PythonFile(const std::string& path, const std::string& needed, bool sandbox) {
  const std::string bytes = read_source(path, "Python file");
  const std::string source = normalise_text(bytes, fmt::format("Python file '{}'", path));
  code = {.sha256 = Sha256().add(bytes).hex(),
          .file = fs::absolute(path).lexically_normal(),
          .sandboxed = sandbox};
  const std::string name = sandbox ? code.file.filename() : code.file;
  load = {{{"name", name}, {"folder", sandbox ? Json() : Json(fs::path(name).parent_path().string())}},
          {tensor_of_bytes(source)}};

  const Descriptor input = memory_file(source);
  Command command = python_command({"parse", name, needed}, sandbox);
  command.descriptors = {{STDIN_FILENO, input.number()}};
  std::optional<Confinement> box;
  if (sandbox) box = python_sandbox(SandboxLimits::for_model(0, 1)).confinement();
  const Finished parser = run_to_end(std::move(command), box);
  if (!parser.exit.succeeded()) {
    throw UsageError(fmt::format("cannot load '{}':\n{}", path,
                                 parser.output.empty() ? "Python " + parser.exit.describe() : parser.output));
  }
  may_take_options = parser.output.ends_with("may take options\n");
}

GuestStarter python_starter() {
  // One for the process, so that a study imports PyTorch once however many files it describes.
  static const auto server = std::make_shared<ForkServer>();
  return [](const std::map<int, int>& descriptors,
            const std::optional<SandboxLimits>& limits) -> std::unique_ptr<OwnedProcess> {
    if (!limits) return std::make_unique<ForkedProcess>(server, descriptors);
    Command command = python_command({"serve"}, /*sandbox=*/true);
    command.descriptors = descriptors;
    const Sandbox sandbox = python_sandbox(*limits);
    return std::make_unique<ChildProcess>(std::move(command), sandbox.confinement());
  };
}

}  // namespace locogym
