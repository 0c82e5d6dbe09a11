#pragma once

#include <atomic>

#include "harness/live/fates.hpp"
#include "harness/live/live_referee.hpp"
#include "harness/live/returns.hpp"
#include "harness/toolkit/abilities.hpp"

namespace locogym {

// Moves a live run through simulated time.
//
// It goes in waves. All the participants that are woken at one instant run side by side, and see nothing of
// one another: each only lists what it does, until it pauses. The last to pause then plays the lists in order
// of rank, and moves time on until somebody is to wake. So no result depends on the cores. A node that begins
// its pass has paused until that would end, and computes it meanwhile.
class Simulation {
 public:
  Simulation(const Stage& stage, const LivePlan& plan);

  // For a participant's thread, in its wave.
  [[nodiscard]] Participant& participant(int rank) { return roster_[rank]; }
  [[nodiscard]] const Roster& roster() const { return roster_; }
  [[nodiscard]] double now() const { return agenda_.now(); }
  // It rises whenever time moves or a node completes a step.
  [[nodiscard]] int64_t progress() const { return progress_; }
  [[nodiscard]] bool wants_a_peer() const { return !returns_.awaiting().empty(); }
  // Node 0 tells it, in the first wave.
  void learn(Abilities abilities) { abilities_ = abilities; }

  // Ends its part in the wave. The calling thread may find itself moving time on.
  void leave(Participant& own, Pause pause, const DeviceStream& stream);
  // Blocks until it is in a wave again. Throws NodeFails or RunStopped if so ordered.
  void await_wave(Participant& own);
  static void obey(const Participant& own);
  [[nodiscard]] std::string describe_pause(const Participant& participant) const;

 private:
  void direct();
  void collect(Participant& participant);
  void note_pause(Participant& participant);
  void start_servers();
  void settle();
  bool finish_if_done();
  bool serve_returns();
  bool answer_a_poll();
  void move_on();
  bool end_if_some_are_deadlocked();
  void end_in_deadlock(const std::string& why);

  void wake(Participant& participant, Order order = Order::go_on);
  void set_timer(Participant& participant, double time, std::function<void()> deed);
  void end_pass_at(Participant& node, double time);
  void complete(const std::shared_ptr<PostedCall>& call);

  void meet_fate();
  void follow_fate(Participant& node);
  void strike(Participant& node, double timeout);
  void announce_failure(Participant& node);
  void start_afresh();
  [[nodiscard]] bool may_be_relieved() const;

  const Stage& stage_;
  const LivePlan& plan_;
  int nodes_;
  Roster roster_;
  Agenda agenda_;
  Fates fates_;
  Wires wires_;
  Collectives collectives_;
  Mail mail_;
  Returns returns_;
  LiveReferee referee_;
  Abilities abilities_;

  std::atomic<size_t> running_;  // of the wave
  std::vector<int> wave_;
  std::vector<int> woken_;  // the next
  std::set<int> polling_;   // whose deadline has come
  std::set<int> offering_;  // at a boundary
  bool has_begun_ = false;
  int64_t progress_ = 0;
  int passes_ = 0;  // under way
  int last_at_work_ = 0;
  int64_t fresh_starts_ = 0;
  size_t unchecked_instants_ = 0;  // since the last search for a deadlock
  // Since the last step.
  int64_t idle_instants_ = 0;
  int64_t fruitless_failures_ = 0;
};

}  // namespace locogym
