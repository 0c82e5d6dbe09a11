#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>

#include "harness/comm/carrier.hpp"
#include "harness/comm/device_stream.hpp"
#include "harness/comm/gathered.hpp"
#include "harness/network/trace.hpp"
#include "results/store/records.hpp"

namespace locogym {

// One node's Channel: the meter. Every call of a strategy passes through it, whatever carries the
// bytes, and is counted and traced. Time spent inside it is the simulator's, so it is not traced.
class Endpoint final : public Channel {
 public:
  Endpoint(Carrier& carrier, int node, const DeviceStream& stream = DeviceStream(at::kCPU))
      : carrier_(carrier), node_(node), stream_(stream), stopwatch_(stream) {}

  std::shared_ptr<Ticket> issue(Request request) override;
  Reply wait(Ticket& ticket) override;
  Answer ask(const Question& question) override;
  // Throws std::logic_error if a fold communicates, or is seen to differ between members.
  Reply wait_to_fold(Ticket& ticket) override;
  void end_fold(const at::Tensor& result) override;
  void charge_shared_work(int64_t nanoseconds) override { charge(stream_.own() ? 0 : nanoseconds); }

  // The trace's compute events. Each lap covers the time since the last lap or restart.
  void begin_step();
  void restart_clock() { stopwatch_.restart(); }
  void lap(bool in_model);
  // In place of a lap in the model, one that was timed elsewhere.
  void add_model_lap(Stopwatch::Lap lap);
  // Adds time that the node's clock cannot see, such as a child process's, to the next lap.
  void charge(int64_t nanoseconds) { charged_ += nanoseconds; }

  // Called whenever the node is about to wait for a call, until it is replaced. It may be empty.
  void before_each_wait(std::function<void()> hook) { before_wait_ = std::move(hook); }

  // Takes the weights that the node names to score, in place of the carrier.
  void on_score(std::function<void(const at::Tensor&)> take) { take_scored_ = std::move(take); }

  // A strategy that blocks on anything but this channel should ask now and then, and throw RunStopped.
  [[nodiscard]] bool run_has_stopped() const { return carrier_.scheduler().stop_cause() != nullptr; }

  struct Meter {
    results::TrafficByOperation traffic{};
    int64_t calls = 0;
  };
  [[nodiscard]] const Meter& meter() const { return meter_; }
  // The events since the last call. The node's stream must be idle.
  std::string take_trace();

  // For checkpoints: a call that is not both complete and done with.
  struct OpenCall {
    std::shared_ptr<PostedCall> call;
    std::weak_ptr<Ticket> ticket;  // expired if the strategy has dropped its Work
  };
  const std::map<int64_t, OpenCall>& open_calls();  // by number
  void reset(const Meter& meter);
  // Takes up a call that was metered before the checkpoint, and posts it again unless it was complete.
  std::shared_ptr<Ticket> reopen(const std::shared_ptr<PostedCall>& call);
  // The same for one that the carrier has already.
  std::shared_ptr<Ticket> adopt(const std::shared_ptr<PostedCall>& call);

 private:
  // Up to the reply, with the node's clock stopped.
  PostedCall& await(Ticket& ticket);
  Reply hand_over(Reply reply);
  void require_no_fold() const;

  Carrier& carrier_;
  int node_;
  DeviceStream stream_;
  Stopwatch stopwatch_;
  Meter meter_;
  std::vector<TraceEvent> events_;
  std::map<int64_t, OpenCall> open_calls_;
  int64_t charged_ = 0;
  std::shared_ptr<Gathered> folding_;  // between wait_to_fold and end_fold
  std::unique_lock<std::mutex> fold_lock_;
  uint64_t folds_ = 0;
  std::function<void()> before_wait_;
  std::function<void(const at::Tensor&)> take_scored_;
};

}  // namespace locogym
