#include "harness/base/child_process.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <system_error>

#include "harness/base/installation.hpp"

namespace locogym {
namespace {

// Leaves the child unreaped, so that its id cannot pass to another process.
Exit await_without_reaping(pid_t child, bool sandboxed) {
  constexpr int kSignalBase = 128;  // bubblewrap reports a signal as a shell does
  siginfo_t info{};
  while (waitid(P_PID, child, &info, WEXITED | WNOWAIT) != 0 && errno == EINTR) {
  }
  if (info.si_code != CLD_EXITED) return {.signal = info.si_status};
  const int signal = info.si_status - kSignalBase;
  return sandboxed && signal > 0 && signal < NSIG ? Exit{.signal = signal} : Exit{.status = info.si_status};
}

}  // namespace

void remove_openmp_file(pid_t ended) {
  unlink(fmt::format("/dev/shm/__KMP_REGISTERED_LIB_{}_{}", ended, getuid()).c_str());
}

void skip_library_teardown() {
  on_exit(
      [](int status, void* /*unused*/) {
        std::fflush(nullptr);
        remove_openmp_file(getpid());
        std::_Exit(status);
      },
      nullptr);
}

int checked_call(int result, const char* what) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), fmt::format("cannot {}", what));
  return result;
}

Descriptor memory_file(std::string_view bytes) {
  Descriptor file(checked_call(memfd_create("locogym", MFD_CLOEXEC), "make a file in memory"));
  for (size_t done = 0; done < bytes.size();) {
    done += checked_call(static_cast<int>(pwrite(file.number(), bytes.data() + done, bytes.size() - done,
                                                 static_cast<off_t>(done))),
                         "fill a file in memory");
  }
  return file;
}

ChildProcess::ChildProcess(Command command, const std::optional<Confinement>& sandbox) {
  std::vector<std::string> launch =
      sandbox ? sandbox->launcher_arguments : std::vector<std::string>{"trusted", "0", "0"};
  launch.insert(launch.begin(), {Installation::launcher(), std::to_string(getpid())});
  command.arguments.insert(command.arguments.begin(), launch.begin(), launch.end());
  if (sandbox) command.inherits_environment = false;
  const Descriptor nothing(checked_call(open("/dev/null", O_RDONLY | O_CLOEXEC), "open /dev/null"));
  for (const int number : {STDIN_FILENO, 3, 4}) command.descriptors.emplace(number, nothing.number());

  // The kernel kills the child when the thread that started it ends, so that thread lasts as long.
  const auto started = std::make_shared<std::promise<pid_t>>();
  std::future<pid_t> id = started->get_future();
  exit_ = std::async(std::launch::async, [started, &command, sandboxed = sandbox.has_value()] {
    try {
      const pid_t child = spawn(command);
      started->set_value(child);
      return await_without_reaping(child, sandboxed);
    } catch (...) {
      started->set_exception(std::current_exception());
      return Exit{};
    }
  });
  id_ = id.get();
}

ChildProcess::~ChildProcess() {
  kill(-id_, SIGKILL);
  kill(id_, SIGKILL);
  exit_.wait();
  remove_openmp_file(id_);
  waitpid(id_, nullptr, 0);
}

std::optional<Exit> ChildProcess::ended() {
  if (exit_.wait_for(std::chrono::seconds(0)) != std::future_status::ready) return std::nullopt;
  return exit_.get();
}

Pipe::Pipe() {
  std::array<int, 2> ends{};
  checked_call(pipe2(ends.data(), O_CLOEXEC), "make a pipe");
  reading = Descriptor(ends[0]);
  writing = Descriptor(ends[1]);
  fcntl(reading.number(), F_SETFL, O_NONBLOCK);
}

bool Pipe::read_into(std::string& text) const {
  std::array<char, 65536> block;  // all that a pipe holds
  const ssize_t count = read(reading.number(), block.data(), block.size());
  if (count > 0) text.append(block.data(), count);
  return count != 0;
}

Finished run_to_end(Command command, const std::optional<Confinement>& sandbox) {
  Pipe pipe;
  command.descriptors[STDOUT_FILENO] = command.descriptors[STDERR_FILENO] = pipe.writing.number();
  ChildProcess child(std::move(command), sandbox);
  pipe.writing = Descriptor();
  const auto began = std::chrono::steady_clock::now();
  std::string output;
  for (bool is_open = true; is_open || !child.ended(); is_open = pipe.read_into(output)) {
    pollfd ready{pipe.reading.number(), POLLIN, 0};
    poll(&ready, is_open ? 1 : 0, is_open ? 100 : 1);
    if (!sandbox) continue;
    const bool is_late =
        std::chrono::steady_clock::now() - began > std::chrono::duration<double>(sandbox->compile_seconds);
    if (is_late || std::ssize(output) > sandbox->output_bytes) {
      return {{.signal = SIGKILL},
              fmt::format("{}\nIt was stopped at the sandbox's limit, {}.", output,
                          is_late ? "compile_seconds" : "output_mb")};
    }
  }
  return {*child.ended(), output};
}

}  // namespace locogym
