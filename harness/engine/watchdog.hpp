#pragma once

#include <optional>
#include <vector>

#include "harness/engine/crash.hpp"
#include "harness/engine/crew.hpp"
#include "harness/engine/referee.hpp"

namespace locogym {

// Watches the nodes from outside their threads, for a crash, the timeout, a signal and ranks that have died.
// It must exist before they start.
class Watchdog {
 public:
  Watchdog(Crew& crew, const Referee& referee, Reporter& reporter, std::optional<double> timeout_seconds)
      : crew_(crew), referee_(referee), reporter_(reporter), timeout_seconds_(timeout_seconds) {}

  // Waits for the nodes. False if some never came back.
  bool watch();

 private:
  void announce_interrupt();
  void stop_for_timeout();
  void note_dead_ranks();

  Crew& crew_;
  const Referee& referee_;
  Reporter& reporter_;
  std::optional<double> timeout_seconds_;
  CrashWatch crash_watch_;
  std::vector<int> silent_ranks_;
  bool has_announced_ = false;
};

}  // namespace locogym
