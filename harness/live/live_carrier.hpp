#pragma once

#include <map>

#include "harness/live/simulation.hpp"

namespace locogym {

// One participant's way into the simulation, for its own thread.
//
// A returning node is initialised without communicating: its calls get the replies that they got in its first
// init_node.
class LiveCarrier final : public Carrier {
 public:
  LiveCarrier(Simulation& simulation, const Stage& stage, const LivePlan& plan, int rank,
              const DeviceStream& stream);

  [[nodiscard]] int nodes() const override { return stage_.plan.nodes; }
  [[nodiscard]] Scheduler& scheduler() const override { return stage_.crew.scheduler; }
  void post(const std::shared_ptr<PostedCall>& call) override;
  void wait(int node, const std::shared_ptr<PostedCall>& call) override;
  Answer answer(const Question& question, const Calls& calls) override;

  void begin_init();
  // With `keeps_receives`, those that a repeated init_node has left in flight are now posted.
  void end_init(bool keeps_receives);
  [[nodiscard]] int64_t step() const { return step_; }
  void set_step(int64_t step) { step_ = step; }

  void pause(Pause pause);
  // Around a pass.
  void leave(Pause pause);
  void await_wave() { simulation_.await_wave(own_); }
  // For anything that a strategy could do for ever at one instant. It ends the run if it does.
  void count_poll();

 private:
  enum class Phase : uint8_t { first_init, repeated_init, training };

  std::optional<int> first_done(const Question& question, const Calls& calls);
  void repeat_reply(PostedCall& call) const;

  Simulation& simulation_;
  const Stage& stage_;
  const LivePlan& plan_;
  Participant& own_;
  DeviceStream stream_;
  Phase phase_ = Phase::first_init;
  int64_t step_ = 0;
  std::map<int64_t, Reply> first_replies_;  // by call number
  Calls repeated_;
  int64_t polls_ = 0;
  int64_t polled_at_ = -1;  // the simulation's progress
};

}  // namespace locogym
