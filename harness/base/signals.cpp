#include "harness/base/signals.hpp"

#include <unistd.h>

#include <csignal>
#include <ctime>

namespace locogym {
namespace {

std::atomic<bool> interrupted = false;
std::atomic<int64_t> first_signal_milliseconds = 0;

void on_interrupt(int signal) {
  // One Ctrl-C can arrive twice: from the terminal, and passed on by a parent.
  constexpr int64_t kEchoMilliseconds = 300;
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  const int64_t milliseconds = now.tv_sec * 1000 + now.tv_nsec / 1'000'000;
  if (!interrupted.exchange(true)) {
    first_signal_milliseconds = milliseconds;
  } else if (milliseconds - first_signal_milliseconds > kEchoMilliseconds) {
    std::signal(signal, SIG_DFL);
    std::raise(signal);
  }
}

}  // namespace

const std::atomic<bool>& catch_interrupts() {
  std::signal(SIGINT, on_interrupt);
  std::signal(SIGTERM, on_interrupt);
  std::signal(SIGUSR1, on_interrupt);  // which mpirun passes on without killing the ranks
  return interrupted;
}

}  // namespace locogym
