#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "harness/comm/exchange.hpp"
#include "results/records.hpp"

namespace locogym {

// Reads the compute time that one node has used so far.
class ComputeClock {
 public:
  virtual ~ComputeClock() = default;
  virtual int64_t nanoseconds() = 0;
};

// The CPU time of the thread that reads it.
class ThreadClock final : public ComputeClock {
 public:
  int64_t nanoseconds() override;
};

// One node's Channel: the meter. Every call of a strategy passes through it, whatever carries the
// bytes, and is counted and traced. Time spent inside it is the simulator's, so it is not traced.
class Endpoint final : public Channel {
 public:
  Endpoint(Exchange& exchange, int node) : exchange_(exchange), node_(node) {}

  std::shared_ptr<Ticket> issue(Request request) override;
  Reply wait(Ticket& ticket) override;

  // The trace's compute events. Each lap covers the time since the last lap or restart.
  void begin_step();
  void restart_clock() { lap_start_ = clock_->nanoseconds(); }
  void lap(bool in_model);
  // Adds time that the node's clock cannot see, such as a child process's, to the next lap.
  void charge(int64_t nanoseconds) { charged_ += nanoseconds; }

  // A strategy that blocks on anything but this channel should ask now and then, and throw RunStopped.
  [[nodiscard]] bool run_has_stopped() const { return exchange_.scheduler().stop_cause() != nullptr; }

  [[nodiscard]] const results::TrafficByOperation& traffic() const { return traffic_; }
  std::string take_trace() { return std::exchange(trace_, {}); }

 private:
  Exchange& exchange_;
  int node_;
  std::unique_ptr<ComputeClock> clock_ = std::make_unique<ThreadClock>();
  results::TrafficByOperation traffic_{};
  std::string trace_;
  int64_t calls_ = 0;
  int64_t lap_start_ = 0;
  int64_t charged_ = 0;
};

}  // namespace locogym
