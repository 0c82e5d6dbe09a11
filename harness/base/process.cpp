#include "harness/base/process.hpp"

#include <fmt/format.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <system_error>

#include "locogym/error.hpp"

namespace locogym {
namespace {

std::vector<std::string> environment_for(const Command& command) {
  // A child that saw these would take itself for a rank of the job.
  constexpr std::array kLauncherPrefixes{"OMPI_", "OPAL_", "PMIX_", "PMI_", "PRTE_"};
  std::vector<std::string> entries;
  for (char** entry = environ; command.inherits_environment && *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    if (std::ranges::any_of(kLauncherPrefixes, [&](const char* prefix) { return text.starts_with(prefix); }))
      continue;
    if (!command.environment.contains(std::string(text.substr(0, text.find('=')))))
      entries.emplace_back(text);
  }
  for (const auto& [name, value] : command.environment) entries.push_back(fmt::format("{}={}", name, value));
  return entries;
}

std::vector<char*> pointers_to(std::vector<std::string>& strings) {
  std::vector<char*> pointers(strings.size() + 1);
  std::ranges::transform(strings, pointers.begin(), [](std::string& text) { return text.data(); });
  return pointers;
}

}  // namespace

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

std::string Exit::describe() const {
  if (signal == 0) return fmt::format("exited with status {}", status);
  return fmt::format("was killed by signal {} ({})", signal, strsignal(signal));
}

pid_t spawn(const Command& command) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  // By way of numbers above all that are involved, so that one move cannot overwrite another's source.
  int first_spare = 3;
  for (const auto& [theirs, ours] : command.descriptors)
    first_spare = std::max({first_spare, theirs + 1, ours + 1});
  int spare = first_spare;
  for (const auto& [theirs, ours] : command.descriptors)
    posix_spawn_file_actions_adddup2(&actions, ours, spare++);
  spare = first_spare;
  for (const auto& [theirs, ours] : command.descriptors) {
    posix_spawn_file_actions_adddup2(&actions, spare, theirs);
    posix_spawn_file_actions_addclose(&actions, spare++);
  }
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF);

  std::vector<std::string> arguments = command.arguments;
  std::vector<std::string> environment = environment_for(command);
  pid_t child = 0;
  const int error = posix_spawn(&child, arguments.front().c_str(), &actions, &attributes,
                                pointers_to(arguments).data(), pointers_to(environment).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) {
    throw UsageError(
        fmt::format("cannot start '{}': {}", arguments.front(), std::generic_category().message(error)));
  }
  return child;
}

bool has_exited(pid_t child) {
  siginfo_t info{};
  return waitid(P_PID, child, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid != 0;
}

Exit wait_for_exit(pid_t child) {
  int status = 0;
  rusage usage{};
  while (wait4(child, &status, 0, &usage) < 0) {
    if (errno != EINTR)
      throw std::system_error(errno, std::generic_category(), "waiting for a child process");
  }
  Exit exit = WIFSIGNALED(status) ? Exit{.signal = WTERMSIG(status)} : Exit{.status = WEXITSTATUS(status)};
  for (const timeval& time : {usage.ru_utime, usage.ru_stime})
    exit.cpu_seconds += static_cast<double>(time.tv_sec) + 1e-6 * static_cast<double>(time.tv_usec);
  return exit;
}

void die_with_parent(pid_t parent) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) std::raise(SIGKILL);
}

}  // namespace locogym
