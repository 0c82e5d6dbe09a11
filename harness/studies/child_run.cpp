#include "harness/studies/child_run.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "harness/base/installation.hpp"
#include "harness/base/messages.hpp"
#include "harness/base/process_identity.hpp"
#include "harness/base/signals.hpp"
#include "harness/base/temporary_folder.hpp"
#include "harness/base/text.hpp"
#include "results/store/run_writer.hpp"

namespace locogym {
namespace {

bool has_exited(pid_t child) {
  siginfo_t info{};
  return waitid(P_PID, child, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid != 0;
}

double cpu_seconds_of_ended_children() {
  rusage usage{};
  getrusage(RUSAGE_CHILDREN, &usage);
  return static_cast<double>(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
         1e-6 * static_cast<double>(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec);
}

std::string end_of_file(const Descriptor& file) {
  constexpr off_t kMostKept = 1 << 16;
  const off_t size = std::max<off_t>(lseek(file.number(), 0, SEEK_END), 0);
  std::string text(std::min(size, kMostKept), '\0');
  text.resize(std::max<ssize_t>(pread(file.number(), text.data(), text.size(), size - std::ssize(text)), 0));
  return text;
}

}  // namespace

std::string ChildRun::cause() const {
  constexpr std::string_view kOpening = "locogym: ";
  const size_t start = ("\n" + messages).rfind(fmt::format("\n{}", kOpening));
  if (start == std::string::npos || exit.signal != 0) return "its process " + exit.describe();
  const std::string text = messages.substr(start + kOpening.size());
  return text.substr(0, text.find_last_not_of('\n') + 1);
}

ChildRun run_in_child(results::Store& store, const Json& request, ChildMessages messages,
                      const std::map<std::string, std::string>& environment) {
  const std::atomic<bool>& interrupt = catch_interrupts();
  // A file, where a descriptor might be passed on to a sandbox with a board's secret seed in it.
  const TemporaryFolder scratch;
  const std::string config = scratch.write("request.json", dump(request));
  const Descriptor nowhere(open("/dev/null", O_WRONLY | O_CLOEXEC));
  const Descriptor kept(memfd_create("messages", MFD_CLOEXEC));
  Command command{.arguments = {Installation::program(), "run", "--config", config, "--db",
                                store.database().path(), "--json"},
                  .environment = environment,
                  .descriptors = {{STDOUT_FILENO, nowhere.number()}}};
  if (messages == ChildMessages::kept) command.descriptors[STDERR_FILENO] = kept.number();

  const double cpu_before = cpu_seconds_of_ended_children();
  const pid_t child = spawn(command);
  const std::string identity = identity_of(child);
  for (bool passed_on = false; !has_exited(child);
       std::this_thread::sleep_for(std::chrono::milliseconds(5))) {
    if (interrupt && !std::exchange(passed_on, true)) kill(child, SIGTERM);
  }
  const Exit exit = wait_for_exit(child);
  return {exit, results::close_run_of(store, identity, "its process " + exit.describe()),
          cpu_seconds_of_ended_children() - cpu_before, end_of_file(kept)};
}

std::string outcome_of(const ChildRun& child, const Json& run) {
  if (!child.id) return "did not start: " + child.cause();
  if (run["status"] != "finished") {
    return fmt::format("{}: {}", run["status"].get<std::string>(),
                       run["message"].is_string() ? run["message"].get<std::string>() : "");
  }
  return fmt::format("loss {}, {} sent, {}", format_fixed(run["val_loss"], 4),
                     format_bytes(run["wire_bytes"]), format_seconds(run["wall_seconds"]));
}

}  // namespace locogym
