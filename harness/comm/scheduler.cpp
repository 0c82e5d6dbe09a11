#include "harness/comm/scheduler.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "locogym/error.hpp"

namespace locogym {

Scheduler::Scheduler(NodeShare share, int cores, std::function<void()> prepare_thread)
    : share_(share),
      cores_(cores),
      prepare_thread_(prepare_thread),
      seats_(share.count),
      helpers_(std::move(prepare_thread)) {}

Scheduler::~Scheduler() { dismiss_threads(); }

void Scheduler::start(std::function<void(int)> body, std::function<void()> on_stall, size_t stack_bytes) {
  body_ = std::move(body);
  on_stall_ = std::move(on_stall);
  const std::scoped_lock lock(mutex_);
  int node = share_.first;
  try {
    for (threads_.emplace(share_.count, stack_bytes); node < share_.end(); ++node) {
      threads_->start([this, node] { run_node(node); });
      ready_.push_back(node);
    }
  } catch (const std::system_error& error) {
    const bool lacks_memory = error.code() == std::errc::not_enough_memory;
    stop_cause_ = std::make_exception_ptr(UsageError(fmt::format(
        "cannot start a thread for node {} ({}). Lower --nodes, or {}.", node, error.what(),
        lacks_memory ? "`ulimit -s`, the size of each one's stack; or raise `ulimit -v` and `ulimit -d`"
                     : "raise `ulimit -u` or the control group's pids.max")));
    ended_ = share_.end() - node;
  }
  has_started_ = true;
  hand_out_cores();
}

bool Scheduler::join(std::chrono::milliseconds patience) {
  std::unique_lock lock(mutex_);
  if (!all_ended_.wait_for(lock, patience, [&] { return ended_ == share_.count; })) return false;
  lock.unlock();
  dismiss_threads();
  return true;
}

// One at a time. LLVM's OpenMP takes a spinning lock as a thread exits, and thousands at once take a minute.
void Scheduler::dismiss_threads() {
  for (int index = 0; threads_ && index < threads_->started(); ++index) {
    seats_[index].woken.ring();
    threads_->join(index);
  }
  threads_.reset();
}

void Scheduler::run_node(int node) {
  seat_of(node).woken.wait();
  std::unique_lock lock(mutex_);
  const bool wanted = !stop_cause_;
  lock.unlock();
  try {
    prepare_thread_();
    if (wanted) body_(node);
  } catch (const RunStopped&) {  // NOLINT(bugprone-empty-catch): the cause is already kept
  } catch (...) {
    stop(std::current_exception());
  }
  lock.lock();
  ++ended_;
  leave_core(lock, node, State::ended);
  if (ended_ == share_.count) all_ended_.notify_all();
  lock.unlock();
  seat_of(node).woken.wait();
}

void Scheduler::wait(int node, Signal& signal, const Describe& describe) {
  std::unique_lock lock(mutex_);
  if (!signal.fired && !stop_cause_) {
    Seat& seat = seat_of(node);
    signal.waiter = node;
    seat.describe = &describe;
    leave_core(lock, node, State::waiting);
    await_core(lock, seat);
    signal.waiter = -1;
  }
  if (stop_cause_) throw RunStopped{};
}

// Between the calls of a strategy that makes one for each tensor, waking a thread would take as long as the
// work. So a node whose last wait was short stays awake for a moment, giving way to any thread that can run.
// More than one such node to a core would cost more than they save.
void Scheduler::await_core(Lock& lock, Seat& seat) const {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point patience = Clock::now() + std::chrono::microseconds(300);
  lock.unlock();
  if (seat.last_wait_was_short && share_.count <= 2 * cores_) {
    while (seat.state != State::running && Clock::now() < patience) std::this_thread::yield();
  }
  seat.woken.wait();
  lock.lock();
  seat.last_wait_was_short = Clock::now() < patience;
}

void Scheduler::fire_all(std::span<Signal* const> signals) {
  const std::scoped_lock lock(mutex_);
  for (Signal* signal : signals) {
    signal->fired = true;
    if (signal->waiter >= 0) make_ready(signal->waiter);
  }
  hand_out_cores();
}

void Scheduler::meet(int node, const Describe& describe, const std::function<void()>& serial) {
  std::unique_lock lock(mutex_);
  if (stop_cause_) throw RunStopped{};
  seat_of(node).met.fired = false;
  const bool is_last = ++arrived_ == share_.count;
  if (is_last) arrived_ = 0;
  lock.unlock();
  if (!is_last) {
    wait(node, seat_of(node).met, describe);
    return;
  }
  serial();
  lock.lock();
  for (int other = share_.first; other < share_.end(); ++other) {
    seat_of(other).met.fired = true;
    make_ready(other);
  }
  hand_out_cores();
}

void Scheduler::parallel_for(int64_t count, const std::function<void(int64_t)>& task) {
  std::unique_lock lock(mutex_);
  const int idle_cores = cores_ - std::max(running_, 1);
  lock.unlock();
  helpers_.run(count, idle_cores, task);
}

void Scheduler::stop(std::exception_ptr cause) {
  const std::scoped_lock lock(mutex_);
  if (!stop_cause_) stop_cause_ = std::move(cause);
  hand_out_cores();
}

std::exception_ptr Scheduler::stop_cause() const {
  const std::scoped_lock lock(mutex_);
  return stop_cause_;
}

bool Scheduler::is_stalled() const {
  const std::scoped_lock lock(mutex_);
  return stalled();
}

std::vector<std::string> Scheduler::describe_nodes() const {
  const std::scoped_lock lock(mutex_);
  std::vector<std::string> phrases;
  phrases.reserve(seats_.size());
  for (const Seat& seat : seats_) {
    if (seat.state == State::waiting) {
      phrases.push_back((*seat.describe)());
    } else {
      phrases.emplace_back(seat.state == State::ended ? "finished" : "computing");
    }
  }
  return phrases;
}

void Scheduler::leave_core(Lock& lock, int node, State state) {
  seat_of(node).state = state;
  --running_;
  hand_out_cores();
  if (!stalled()) return;
  lock.unlock();
  try {
    on_stall_();
  } catch (...) {
    stop(std::current_exception());
  }
  lock.lock();
}

void Scheduler::make_ready(int node) {
  if (seat_of(node).state != State::waiting) return;
  seat_of(node).state = State::ready;
  ready_.push_back(node);
}

void Scheduler::hand_out_cores() {
  // Waiting nodes unwind only once no other runs: it may be writing a collective's result into theirs.
  if (stop_cause_ && running_ == 0) {
    for (int node = share_.first; node < share_.end(); ++node) make_ready(node);
  }
  for (; running_ < cores_ && !ready_.empty(); ready_.pop_front()) {
    Seat& seat = seat_of(ready_.front());
    seat.state = State::running;
    ++running_;
    mutex_.ring_when_free(seat.woken);
  }
}

bool Scheduler::stalled() const {
  return has_started_ && running_ == 0 && ended_ < share_.count && !stop_cause_;
}

std::string group_by_phrase(const std::vector<std::string>& phrases) {
  constexpr size_t kMostGroups = 12;
  std::vector<std::string> groups;
  std::vector<bool> listed(phrases.size());
  for (size_t first = 0; first < phrases.size(); ++first) {
    if (listed[first] || phrases[first].empty()) continue;
    if (groups.size() == kMostGroups) {
      groups.emplace_back("and more");
      break;
    }
    std::vector<std::string> ranges;
    size_t count = 0;
    for (size_t node = first; node < phrases.size(); ++node) {
      const size_t start = node;
      for (; node < phrases.size() && phrases[node] == phrases[first]; ++node, ++count) listed[node] = true;
      if (node > start)
        ranges.push_back(node - start > 1 ? fmt::format("{}-{}", start, node - 1) : fmt::to_string(start));
    }
    groups.push_back(
        fmt::format("{} {}: {}", count > 1 ? "nodes" : "node", fmt::join(ranges, ", "), phrases[first]));
  }
  return fmt::to_string(fmt::join(groups, "; "));
}

}  // namespace locogym
