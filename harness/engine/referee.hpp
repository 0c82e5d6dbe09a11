#pragma once

#include <atomic>
#include <chrono>
#include <optional>

#include "harness/engine/crew.hpp"
#include "harness/engine/reporter.hpp"
#include "harness/engine/training.hpp"

namespace locogym {

// All that happens between steps: it records them, evaluates, takes checkpoints and says when the run is
// over. It does not know how the nodes came to be there. The end_ methods need every node parked.
class Referee {
 public:
  Referee(const TrainingPlan& plan, const Workload& workload, Crew& crew, Reporter& reporter)
      : plan_(plan), workload_(workload), crew_(crew), reporter_(reporter) {}

  // A resumed run is taken up from its checkpoint here.
  void end_init();
  void end_step();

  // For a pacing that keeps the record itself, in place of those two.
  void note_progress(int64_t completed_steps);
  void conclude(results::Outcome outcome, std::optional<Weights> mean = {});

  [[nodiscard]] bool goes_on() const { return outcome_.status == results::Status::running; }
  [[nodiscard]] const results::Outcome& outcome() const { return outcome_; }
  // The scored model of a finished run, if the plan wants it.
  [[nodiscard]] const std::optional<Weights>& mean() const { return mean_; }

  // Any thread may ask these.
  [[nodiscard]] bool has_begun() const { return has_begun_; }  // whether init_node lies behind
  [[nodiscard]] int64_t completed_steps() const { return completed_steps_; }
  [[nodiscard]] double seconds_in_this_process() const;
  [[nodiscard]] double wall_seconds() const;  // with those before a resume
  [[nodiscard]] bool is_interrupted() const { return plan_.interrupt != nullptr && *plan_.interrupt; }

 private:
  void judge(const Muster& muster);
  void decide_what_follows(bool interrupted);
  void report(const Muster& muster, bool resumed);
  bool run_evaluation();
  bool needs_more_steps();
  std::optional<std::string> reason_to_give_up();
  std::optional<std::string> take_checkpoint();

  const TrainingPlan& plan_;
  const Workload& workload_;
  Crew& crew_;
  Reporter& reporter_;
  std::chrono::steady_clock::time_point started_ = std::chrono::steady_clock::now();
  std::atomic<bool> has_begun_ = false;
  std::atomic<int64_t> completed_steps_ = 0;
  results::Outcome outcome_{results::Status::running};
  std::optional<Weights> mean_;
  Mileage mileage_;
  double step_started_ = 0;
};

}  // namespace locogym
