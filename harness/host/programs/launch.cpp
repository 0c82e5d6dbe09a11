// locogym-launch PARENT POLICY FILE_BYTES MEMORY_BYTES PROGRAM [ARGUMENT...]
//
// Does what posix_spawn cannot, and becomes PROGRAM. POLICY is `trusted`, `compiler` or `strategy`. For the
// last two PROGRAM is bubblewrap, which is given resource limits and a system call filter. A size of 0
// sets no limit.

#include <fcntl.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <string>
#include <vector>

namespace {

constexpr int kLastInherited = 4;

void require(bool succeeded, const char* what) {
  if (succeeded) return;
  std::fprintf(stderr, "locogym-launch: %s: %s\n", what, std::strerror(errno));
  std::_Exit(127);
}

void die_with(pid_t parent) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) std::_Exit(1);
}

void close_stray_descriptors() {
  std::vector<int> numbers;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    numbers.push_back(std::stoi(entry.path().filename()));
  }
  for (const int number : numbers) {
    if (number > kLastInherited) close(number);
  }
}

void limit(int resource, rlim_t most) {
  rlimit both{};
  getrlimit(resource, &both);
  both.rlim_cur = both.rlim_max = std::min(most, both.rlim_max);
  require(setrlimit(resource, &both) == 0, "setrlimit");
}

// Returns in a new child. The parent adopts what bubblewrap leaves, and ends once all of it has gone.
void fork_and_reap() {
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  const pid_t parent = getpid();
  const pid_t child = fork();
  require(child >= 0, "fork");
  if (child == 0) {
    die_with(parent);
    return;
  }
  for (int number = 0; number <= kLastInherited; ++number) close(number);
  int result = 0;
  int status = 0;
  for (pid_t ended = 0; (ended = wait(&status)) > 0;) {
    if (ended == child) result = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  }
  std::_Exit(result);
}

class Filter {
 public:
  Filter() { require(rules_ != nullptr, "seccomp_init"); }

  // A call that this machine's architecture lacks is skipped.
  void deny(std::initializer_list<const char*> calls, int error = EPERM,
            const std::vector<scmp_arg_cmp>& when = {}) {
    for (const char* name : calls) {
      const int call = seccomp_syscall_resolve_name(name);
      if (call == __NR_SCMP_ERROR) continue;
      errno = -seccomp_rule_add_array(rules_, SCMP_ACT_ERRNO(error), call, when.size(), when.data());
      require(errno == 0, name);
    }
  }

  // A descriptor for bubblewrap to read the program from.
  int exported() {
    const int file = memfd_create("filter", 0);
    require(file >= 0 && seccomp_export_bpf(rules_, file) == 0 && lseek(file, 0, SEEK_SET) == 0, "seccomp");
    return file;
  }

 private:
  scmp_filter_ctx rules_ = seccomp_init(SCMP_ACT_ALLOW);
};

int filter_for(bool is_strategy) {
  Filter filter;
  // The network, and parts of the kernel that no computation needs.
  filter.deny({"socket", "io_uring_setup", "bpf", "perf_event_open", "userfaultfd", "syslog", "ptrace",
               "process_vm_readv", "process_vm_writev", "pidfd_getfd", "unshare", "setns", "mount", "fsopen",
               "open_by_handle_at", "keyctl", "add_key", "request_key"});
  // Memory that the address-space limit would not count.
  filter.deny({"memfd_create", "memfd_secret", "shmget", "msgget", "semget", "mq_open"});
  // Its flags lie where a filter cannot read them. On ENOSYS the C library uses clone instead.
  filter.deny({"clone3"}, ENOSYS);
  if (!is_strategy) return filter.exported();

  filter.deny({"fork", "vfork"});
  filter.deny({"clone"}, EPERM, {{0, SCMP_CMP_MASKED_EQ, CLONE_THREAD, 0}});
  // Locks on, watches of and attributes of the files that all nodes see could carry unmetered messages.
  filter.deny({"flock",     "inotify_init", "inotify_init1", "fanotify_init", "chmod",
               "fchmod",    "fchmodat",     "fchmodat2",     "chown",         "fchown",
               "lchown",    "fchownat",     "utime",         "utimes",        "futimesat",
               "utimensat", "setxattr",     "lsetxattr",     "fsetxattr",     "setxattrat"});
  for (const int command : {F_SETLK, F_SETLKW, F_OFD_SETLK, F_OFD_SETLKW, F_SETLEASE, F_NOTIFY}) {
    filter.deny({"fcntl"}, EPERM, {{1, SCMP_CMP_MASKED_EQ, 0xFFFFFFFF, static_cast<scmp_datum_t>(command)}});
  }
  return filter.exported();
}

}  // namespace

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape)
  if (argc < 6) return 0;
  setpgid(0, 0);  // out of reach of the terminal's Ctrl-C
  die_with(std::stoi(argv[1]));
  // A batch system signals every process of a job, and the harness still needs this one for its checkpoint.
  std::signal(SIGINT, SIG_IGN);
  std::signal(SIGTERM, SIG_IGN);
  std::signal(SIGUSR1, SIG_IGN);
  close_stray_descriptors();

  std::vector<const char*> arguments(argv + 5, argv + argc + 1);
  const std::string policy = argv[2];
  std::string filter;
  if (policy != "trusted") {
    fork_and_reap();
    filter = std::to_string(filter_for(policy == "strategy"));
    arguments.insert(arguments.begin() + 1, {"--seccomp", filter.c_str()});
    limit(RLIMIT_CORE, 0);
    limit(RLIMIT_NOFILE, 256);
    limit(RLIMIT_FSIZE, std::stoull(argv[3]));
    if (const rlim_t memory = std::stoull(argv[4]); memory > 0) limit(RLIMIT_AS, memory);
  }
  execv(arguments.front(), const_cast<char* const*>(arguments.data()));
  require(false, arguments.front());
}
