#include "harness/engine/crash.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <new>
#include <string_view>
#include <utility>

namespace locogym {
namespace {

constexpr std::array<std::pair<int, std::string_view>, 5> kCrashSignals{{{SIGSEGV, "Segmentation fault"},
                                                                         {SIGBUS, "Bus error"},
                                                                         {SIGFPE, "Floating point exception"},
                                                                         {SIGILL, "Illegal instruction"},
                                                                         {SIGABRT, "Aborted"}}};

constexpr size_t kSpareStackBytes = 1 << 16;

std::atomic<bool> catches_crashes = false;
std::atomic<bool> is_watched = false;
std::atomic<Crash> earliest_crash;
thread_local bool is_watcher = false;
thread_local int node_of_thread = -1;

void say_in_handler(std::string_view text) {
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, text.data(), text.size());
}

void on_crash(int signal) {
  if (is_watched && !is_watcher) {
    Crash none;
    earliest_crash.compare_exchange_strong(none, {signal, node_of_thread});
    for (unsigned seconds = 30; seconds > 0;) seconds = sleep(seconds);
  }
  say_in_handler("locogym: crashed (");
  for (const auto& [number, name] : kCrashSignals) say_in_handler(number == signal ? name : "");
  say_in_handler(
      "). What was recorded is safe. If it loaded a plugin of yours, run it under gdb to see where.\n");
  _exit(1);
}

}  // namespace

void catch_crashes() {
  struct sigaction ours{};
  ours.sa_handler = on_crash;
  ours.sa_flags = SA_ONSTACK;
  for (const auto& [signal, name] : kCrashSignals) {
    struct sigaction earlier{};
    sigaction(signal, nullptr, &earlier);
    if (earlier.sa_handler != SIG_DFL) continue;
    sigaction(signal, &ours, nullptr);
    if (signal == SIGSEGV) catches_crashes = true;
  }
}

CrashWatch::CrashWatch() { is_watched = is_watcher = true; }
CrashWatch::~CrashWatch() { is_watched = is_watcher = false; }

std::optional<Crash> CrashWatch::first_crash() const {
  const Crash crash = earliest_crash;
  return crash.signal != 0 ? std::optional(crash) : std::nullopt;
}

NodeThread::NodeThread(int node) {
  node_of_thread = node;
  if (!catches_crashes) return;
  void* mapped =
      mmap(nullptr, kSpareStackBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
  if (mapped == MAP_FAILED) throw std::bad_alloc();
  spare_stack_ = mapped;
  const stack_t stack{.ss_sp = spare_stack_, .ss_flags = 0, .ss_size = kSpareStackBytes};
  sigaltstack(&stack, nullptr);
}

NodeThread::~NodeThread() {
  const stack_t none{.ss_sp = nullptr, .ss_flags = SS_DISABLE, .ss_size = 0};
  if (spare_stack_ == nullptr) return;
  sigaltstack(&none, nullptr);
  munmap(spare_stack_, kSpareStackBytes);
}

}  // namespace locogym
