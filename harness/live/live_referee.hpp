#pragma once

#include "harness/engine/evaluation.hpp"
#include "harness/engine/live_plan.hpp"
#include "harness/engine/pacing.hpp"
#include "harness/live/participant.hpp"
#include "harness/live/timesheet.hpp"
#include "harness/live/wires.hpp"

namespace locogym {

// Records a live run, evaluates it and says when it is over. It acts only for the simulation, while no
// participant does more than compute a pass.
//
// With a duration alone, evaluations fall every `eval_every` steps' time. Otherwise they fall whenever the
// node that is furthest behind has taken so many more.
class LiveReferee {
 public:
  LiveReferee(const Stage& stage, const LivePlan& plan, const Roster& roster, const Wires& wires);

  Timesheet& timesheet() { return timesheet_; }
  void hear(const Participant& from, Boundary boundary);
  void log(int rank, std::string line) { news_[rank].log.push_back(std::move(line)); }
  // After each wave, once all its boundaries have been heard.
  void look(double now);
  // It ends the run if a signal has asked for that.
  bool goes_on(double now);

  // The time of the next evaluation that has one; infinity if none has.
  [[nodiscard]] double next_time() const;
  void keep_time();

  void finish(double now);
  void end(double now, results::Status status, std::string message);

 private:
  [[nodiscard]] bool keeps_times() const { return !plan_.ends_at_steps; }
  [[nodiscard]] double training_seconds() const;
  [[nodiscard]] std::vector<int> nodes_with_weights() const;
  [[nodiscard]] const at::Tensor& named() const { return roster_[stage_.plan.nodes].named; }
  [[nodiscard]] Named all_named() const;
  // Those nodes' weights; with none, what the server has named; else nothing.
  [[nodiscard]] std::vector<Weights> replicas() const;
  void record(double now, bool cuts);
  // False if it has ended the run.
  bool run_evaluation(double now, bool is_needed);
  void give_up_if_hopeless(double now);
  void conclude();

  const Stage& stage_;
  const LivePlan& plan_;
  const Roster& roster_;
  const Wires& wires_;
  Timesheet timesheet_;
  std::vector<results::NodeReport> news_;  // by rank, since the last record
  std::optional<std::string> divergence_;
  int64_t furthest_ = 0;
  int64_t recorded_step_ = -1;
  int64_t steps_computed_ = 0;
  int64_t periods_ = 0;  // of evaluation, that lie behind
  int laggard_ = 0;
  bool has_reached_a_period_ = false;
  bool has_spent_duration_ = false;
  double model_cpu_seconds_ = 0;
  double strategy_cpu_seconds_ = 0;
  double evaluating_seconds_ = 0;  // on the wall clock
  double first_step_ended_ = 0;    // in training_seconds()
  int64_t steps_in_first_ = 0;
};

}  // namespace locogym
