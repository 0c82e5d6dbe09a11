#include "harness/cli/child_run.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <system_error>
#include <thread>

#include "harness/cli/signals.hpp"
#include "harness/plugins/installation.hpp"
#include "results/process_identity.hpp"
#include "results/run_writer.hpp"

namespace locogym::cli {
namespace {

bool has_exited(pid_t child) {
  siginfo_t info{};
  return waitid(P_PID, child, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid != 0;
}

}  // namespace

ChildRun run_in_child(results::Store& store, const results::Json& request) {
  const std::atomic<bool>& interrupt = catch_interrupts();
  const std::string text = results::dump(request);
  const Descriptor config(memfd_create("request", MFD_CLOEXEC));
  const Descriptor nowhere(open("/dev/null", O_WRONLY | O_CLOEXEC));
  if (write(config.number(), text.data(), text.size()) != std::ssize(text)) {
    throw std::system_error(errno, std::generic_category(), "cannot hand a run its configuration");
  }
  const pid_t child = spawn({.arguments = {Installation::program(), "run", "--config", "/proc/self/fd/3",
                                           "--db", store.database().path(), "--json"},
                             .descriptors = {{STDOUT_FILENO, nowhere.number()}, {3, config.number()}}});
  const std::string identity = results::identity_of(child);
  for (bool passed_on = false; !has_exited(child);
       std::this_thread::sleep_for(std::chrono::milliseconds(5))) {
    if (interrupt && !std::exchange(passed_on, true)) kill(child, SIGTERM);
  }
  const Exit exit = wait_for_exit(child);
  return {exit, results::close_run_of(store, identity, "its process " + exit.describe())};
}

}  // namespace locogym::cli
