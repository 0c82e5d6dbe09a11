#pragma once

// What a run hands to the store. `step` counts completed steps; bytes and seconds are cumulative.
// The wall time of steps and evaluations is training alone; an Outcome's includes evaluation.

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "harness/network/operation.hpp"

namespace locogym::results {

enum class Status : uint8_t { running, finished, diverged, failed, interrupted };

constexpr std::string_view name_of(Status status) {
  return std::array{"running", "finished", "diverged", "failed", "interrupted"}[static_cast<size_t>(status)];
}

struct Traffic {
  int64_t calls = 0;
  int64_t bytes = 0;
};
using TrafficByOperation = std::array<Traffic, kOperationNames.size()>;

struct CurvePoint {
  std::string name;
  double value = 0;
  std::optional<int64_t> step{};  // its node's own, on the live clock
};

// In the view `curves`, the node of the mean replica's metrics, and what their names begin with.
inline constexpr int64_t kMeanReplica = -1;
inline constexpr std::string_view kValidationPrefix = "val_";
// After that, before a domain's name.
inline constexpr std::string_view kDomainLossPrefix = "loss_by_domain/";
// In the message of a run that ran out of time, the words before its limit in seconds.
inline constexpr std::string_view kTimedOutAfter = "timed out after ";

// One node's news since its last report.
struct NodeReport {
  std::optional<double> loss{};  // none if nothing in its batch counted
  std::optional<double> learning_rate{};
  TrafficByOperation traffic{};  // cumulative
  std::string trace{};
  std::vector<CurvePoint> curves{};
  std::vector<std::string> log{};
};

enum class Activity : uint8_t { computing, waiting, down, returning };

constexpr std::string_view name_of(Activity activity) {
  return std::array{"computing", "waiting", "down", "returning"}[static_cast<size_t>(activity)];
}

// In simulated seconds.
struct Span {
  int node = 0;
  Activity activity = Activity::waiting;
  double start = 0;
  double end = 0;
};

// How far a run on the live clock has come. The three parts of its time are means over the nodes.
struct LiveProgress {
  double sim_seconds = 0;
  double compute_seconds = 0;
  double waiting_seconds = 0;
  double down_seconds = 0;  // with those of returning
  double goodput = 0;
  std::vector<int64_t> steps_by_node{};
  double model_cpu_seconds = 0;  // measured, and summed over nodes and servers
  double strategy_cpu_seconds = 0;
  std::vector<Span> spans{};  // that have ended since the last record
};

// On the live clock `step` is the furthest node's, and may repeat. `nodes` then ends with the servers, and
// has no traces.
struct StepRecord {
  int64_t step = 0;  // 0 reports on init_node
  double wall_seconds = 0;
  std::optional<double> step_ms{};
  std::vector<NodeReport> nodes{};
  bool resumed = false;  // the run was taken up from its checkpoint at this step; only the traffic is news
  std::optional<LiveProgress> live{};

  // NaN if no node has one.
  [[nodiscard]] double train_loss() const {
    double sum = 0;
    double count = 0;
    for (const NodeReport& node : nodes) {
      sum += node.loss.value_or(0);
      count += node.loss ? 1 : 0;
    }
    return sum / count;
  }
  [[nodiscard]] int64_t wire_bytes() const {
    int64_t sum = 0;
    for (const NodeReport& node : nodes) {
      for (const Traffic& traffic : node.traffic) sum += traffic.bytes;
    }
    return sum;
  }
};

struct Quality {
  double loss = 0;
  std::optional<double> accuracy{};
  std::vector<CurvePoint> metrics{};  // the model's further figures
};

struct Evaluation {
  Quality mean;  // of the mean replica
  Quality node0;
  double drift = 0;  // the root mean square distance of the replicas from their mean
  int64_t merge_bytes = 0;
  // On the live clock.
  double merge_seconds = 0;
  int nodes_up = 0;
};

struct Outcome {
  Status status = Status::finished;
  std::string message{};
  std::optional<std::string> weights_hash{};
  double wall_seconds = 0;
  // What the nodes printed in a step that did not complete, by node.
  std::vector<std::vector<std::string>> last_log{};
};

// Told of a run's progress, by one thread at a time.
class RunObserver {
 public:
  virtual ~RunObserver() = default;
  virtual void on_step(const StepRecord& record) = 0;
  // Of the replicas as the last on_step left them.
  virtual void on_evaluation(const Evaluation& evaluation, double wall_seconds) = 0;
  // The run is likely to be killed, for this cause, before it can end in the usual way.
  virtual void on_doom(const std::string& /*cause*/) {}
  // A signal has asked the run to end, and `waiting_for` says what it must finish first.
  virtual void on_interrupt(const std::string& /*waiting_for*/) {}
  // Asked after each evaluation but the last. A reason ends the run as interrupted, with no checkpoint. Only
  // a run in one process may give one.
  virtual std::optional<std::string> reason_to_give_up() { return std::nullopt; }
  // Of a run that may take overtime, asked after each evaluation once its planned steps are done.
  virtual bool needs_more_steps() { return false; }
};

}  // namespace locogym::results
