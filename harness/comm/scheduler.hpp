#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <thread>
#include <vector>

#include "harness/comm/helper_pool.hpp"
#include "harness/comm/node_threads.hpp"
#include "harness/comm/placement.hpp"
#include "harness/comm/waking.hpp"

namespace locogym {

// Unwinds a node once the run has failed elsewhere. It is no std::exception, so that a plugin's own
// handlers let it through.
struct RunStopped {};

// Something that one node may wait for. Only the scheduler writes it, under its lock.
struct Signal {
  std::atomic<bool> fired = false;
  int waiter = -1;
};

// Runs each node on a thread of its own, at most `cores` at a time: a node holds a core until it
// waits. Knowing who waits, it can tell at once when nobody can go on.
class Scheduler {
 public:
  using Describe = std::function<std::string()>;

  // `prepare_thread` runs first on every thread that the scheduler starts.
  Scheduler(NodeShare share, int cores, std::function<void()> prepare_thread);
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;
  ~Scheduler();

  [[nodiscard]] NodeShare share() const { return share_; }

  // Runs body(node) for every node. What a body throws stops the run. `on_stall` is called, without
  // the lock, whenever every unfinished node waits.
  void start(std::function<void(int node)> body, std::function<void()> on_stall,
             size_t stack_bytes = NodeThreads::usual_stack_bytes());
  // True once every node has ended.
  bool join(std::chrono::milliseconds patience);

  // Gives up the node's core until `signal` fires. `describe` gives a phrase such as "waiting for X".
  void wait(int node, Signal& signal, const Describe& describe);
  void fire(Signal& signal) { fire_all(std::array{&signal}); }
  void fire_all(std::span<Signal* const> signals);
  // A barrier of this process's nodes. The last to arrive runs `serial` while the others stay parked.
  void meet(int node, const Describe& describe, const std::function<void()>& serial);
  // Spreads task(0) to task(count - 1) over the caller's core and those that no node holds.
  void parallel_for(int64_t count, const std::function<void(int64_t)>& task);
  // The same over all cores, for long work that every node will soon be waiting for.
  void parallel_for_on_all_cores(int64_t count, const std::function<void(int64_t)>& task) {
    helpers_.run(count, cores_ - 1, task);
  }

  // Ends the run: from now on every wait throws RunStopped. The first cause is kept.
  void stop(std::exception_ptr cause);
  [[nodiscard]] std::exception_ptr stop_cause() const;

  [[nodiscard]] bool is_stalled() const;
  // What each of this process's nodes is doing.
  [[nodiscard]] std::vector<std::string> describe_nodes() const;

 private:
  using Lock = std::unique_lock<RingingMutex>;
  enum class State : uint8_t { ready, running, waiting, ended };
  struct Seat {
    std::atomic<State> state = State::ready;  // written under the lock
    bool last_wait_was_short = false;
    Bell woken;  // rung whenever it is given a core, and at last to let its thread exit
    const Describe* describe = nullptr;
    Signal met;
  };

  Seat& seat_of(int node) { return seats_[node - share_.first]; }
  void run_node(int node);
  void dismiss_threads();
  void await_core(Lock& lock, Seat& seat) const;
  void leave_core(Lock& lock, int node, State state);
  void make_ready(int node);
  void hand_out_cores();
  [[nodiscard]] bool stalled() const;

  NodeShare share_;
  int cores_;
  std::function<void()> prepare_thread_;
  std::function<void(int)> body_;
  std::function<void()> on_stall_;
  mutable RingingMutex mutex_;
  std::condition_variable_any all_ended_;
  std::vector<Seat> seats_;
  std::deque<int> ready_;
  bool has_started_ = false;
  int running_ = 0;
  int ended_ = 0;
  int arrived_ = 0;
  std::exception_ptr stop_cause_;
  std::optional<NodeThreads> threads_;
  HelperPool helpers_;
};

// "nodes 0-2, 5: this; node 3: that", from one phrase a node. Empty phrases are left out.
std::string group_by_phrase(const std::vector<std::string>& phrases);

}  // namespace locogym
