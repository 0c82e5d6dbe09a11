#include "harness/engine/watchdog.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>

#include "harness/engine/failure.hpp"
#include "results/store/records.hpp"

namespace locogym {

bool Watchdog::watch() {
  constexpr double kGraceSeconds = 3;
  double give_up_at = INFINITY;
  while (!crew_.scheduler.join(std::chrono::milliseconds(20))) {
    const double now = referee_.seconds_in_this_process();
    if (now > give_up_at) return false;
    if (const std::optional<Crash> crash = crash_watch_.first_crash()) {
      crew_.scheduler.stop(as_exception(*crash));
      return false;
    }
    if (crew_.scheduler.stop_cause()) {
      give_up_at = std::min(give_up_at, now + kGraceSeconds);
    } else if (timeout_seconds_ && now > *timeout_seconds_) {
      stop_for_timeout();
    } else if (crew_.is_lead() && referee_.is_interrupted()) {
      announce_interrupt();
      if (crew_.transport) note_dead_ranks();
    }
  }
  return true;
}

void Watchdog::announce_interrupt() {
  if (std::exchange(has_announced_, true)) return;
  const std::string work = referee_.has_begun()
                               ? fmt::format("step {} and any evaluation", referee_.completed_steps())
                               : "init_node";
  reporter_.tell([&](results::RunObserver& observer) { observer.on_interrupt(work); });
}

void Watchdog::stop_for_timeout() {
  std::vector<std::string> phrases = crew_.scheduler.describe_nodes();
  phrases.insert(phrases.begin(), crew_.scheduler.share().first, "");
  crew_.scheduler.stop(std::make_exception_ptr(
      std::runtime_error(fmt::format("{}{} s ({}). Raise --timeout if it needs longer.",
                                     results::kTimedOutAfter, *timeout_seconds_, group_by_phrase(phrases)))));
}

// When a rank dies, mpirun sends the others SIGTERM and, a moment later, SIGKILL. That moment is the
// only chance to record the cause.
void Watchdog::note_dead_ranks() {
  const std::vector<int> silent = crew_.transport->silent_ranks(std::chrono::milliseconds(60));
  if (silent.empty() || std::exchange(silent_ranks_, silent) == silent) return;
  reporter_.tell([&](results::RunObserver& observer) {
    observer.on_doom(fmt::format("rank {} stopped answering at step {}, and the job was told to end",
                                 fmt::join(silent, ", "), referee_.completed_steps()));
  });
}

}  // namespace locogym
