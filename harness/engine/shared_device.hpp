#pragma once

#include <map>
#include <mutex>
#include <vector>

#include "harness/comm/device_stream.hpp"
#include "harness/comm/scheduler.hpp"
#include "harness/engine/arena.hpp"
#include "harness/engine/device_thread.hpp"
#include "harness/engine/workload.hpp"

namespace locogym {

// A GPU and this process's nodes on it. In each step they gather for their forward and backward passes, which
// run together where the model can stack them, and otherwise one after another.
class SharedDevice {
 public:
  // `nodes` ascend. Throws UsageError if their replicas do not fit.
  SharedDevice(at::Device device, std::vector<int> nodes, const Workload& workload, const Weights& start,
               Scheduler& scheduler);

  [[nodiscard]] const std::vector<int>& nodes() const { return nodes_; }
  // As its tensors name it.
  [[nodiscard]] at::Device device() const { return places_.front().replica.gradients().device(); }
  [[nodiscard]] const Arena& arena() const { return *arena_; }
  [[nodiscard]] Replica& replica(int node) { return place_of(node).replica; }
  DeviceThread& thread() { return thread_; }

  struct Passed {
    TrainingScore score;
    at::Tensor gradients_are_finite;
    Stopwatch::Lap lap;  // of the whole pass that the node was part of
  };
  // Every node calls it once a step, on its own thread. The default stream must have been handed its replica.
  Passed pass(int node, int64_t step);
  // In its place, where nodes keep no common step.
  Passed pass_alone(int node, int64_t step);
  // Lets the others go ahead without a node that is about to wait for one of them. Its pass is then its own.
  void excuse(int node, int64_t step);

 private:
  struct Place {
    explicit Place(Replica own) : replica(std::move(own)) {}

    Replica replica;
    bool is_waiting = false;
    bool is_excused = false;
    Signal done;
    Passed passed;
  };

  Place& place_of(int node);
  void account_for_one(int64_t step);
  void run_passes(const std::vector<int64_t>& rows, int64_t step);
  void run_neighbours(int64_t first, int64_t count, int64_t step);
  void run_stacked(int64_t first, int64_t count, int64_t step);

  std::vector<int> nodes_;  // by row
  const Workload& workload_;
  Scheduler& scheduler_;
  DeviceStream stream_;
  int64_t most_stacked_ = 0;
  std::optional<Arena> arena_;
  std::deque<Place> places_;
  std::map<std::pair<int64_t, int64_t>, Replica> stacks_;  // by first row and count
  std::mutex mutex_;
  size_t accounted_ = 0;  // of this step's nodes
  DeviceThread thread_;
};

}  // namespace locogym
