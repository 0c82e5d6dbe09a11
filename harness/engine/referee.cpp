#include "harness/engine/referee.hpp"

#include <fmt/format.h>

#include <cmath>

#include "harness/engine/checkpointer.hpp"
#include "harness/engine/evaluation.hpp"
#include "harness/engine/failure.hpp"

namespace locogym {

using results::Status;

double Referee::seconds_in_this_process() const {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - started_).count();
}

double Referee::wall_seconds() const {
  return seconds_in_this_process() + plan_.resume_at.value_or(Mileage()).wall_seconds;
}

void Referee::end_init() {
  if (!plan_.resume_at) {
    judge(crew_.muster(is_interrupted()));
    return;
  }
  crew_.synchronise_devices();
  plan_.checkpointer->load(crew_);
  mileage_ = *plan_.resume_at;
  report(crew_.muster(false), /*resumed=*/true);
  note_progress(mileage_.steps);
  step_started_ = seconds_in_this_process();
}

void Referee::end_step() {
  const Muster muster = crew_.muster(is_interrupted());
  const double elapsed = seconds_in_this_process() - step_started_;
  ++mileage_.steps;
  mileage_.training_seconds += elapsed;
  if (mileage_.steps > 1) mileage_.steady_seconds += elapsed;
  judge(muster);
}

void Referee::note_progress(int64_t completed_steps) {
  completed_steps_ = completed_steps;
  has_begun_ = true;
}

void Referee::conclude(results::Outcome outcome, std::optional<Weights> mean) {
  outcome_ = std::move(outcome);
  mean_ = std::move(mean);
}

void Referee::judge(const Muster& muster) {
  const double paused = seconds_in_this_process();
  report(muster, /*resumed=*/false);
  if (const auto divergence = describe_divergence(muster.findings, mileage_.steps - 1)) {
    outcome_ = {Status::diverged, *divergence};
    return;
  }
  // Not after overtime, whose end no strategy can foresee.
  if (mileage_.steps == plan_.steps) crew_.exchange.require_all_met();
  note_progress(mileage_.steps);

  // Recording a step counts toward the next one's time; an evaluation or a checkpoint does not.
  const double recording = seconds_in_this_process() - paused;
  decide_what_follows(muster.interrupted);
  step_started_ = seconds_in_this_process() - recording;
}

void Referee::decide_what_follows(bool interrupted) {
  const int64_t steps = mileage_.steps;
  const auto is_due = [&](int64_t period) { return period > 0 && steps % period == 0; };
  const bool has_done_plan = steps >= plan_.steps;
  const bool evaluates = is_due(plan_.eval_every) || steps == plan_.steps ||
                         (has_done_plan && plan_.eval_every == 0 && is_due(plan_.steps));
  if (evaluates && !run_evaluation()) {
    outcome_ = {Status::diverged, fmt::format("the validation loss is not finite after {} steps", steps)};
  } else if (evaluates && has_done_plan && !needs_more_steps()) {
    if (plan_.wants_mean) mean_ = scored_model(crew_.traffic, crew_.weights(), {crew_.named()});
    outcome_ = {Status::finished, "", weights_hash(crew_.traffic, crew_.scheduler, crew_.weights())};
  } else if (interrupted) {
    const std::optional<std::string> error = take_checkpoint();
    outcome_ = {Status::interrupted, fmt::format("stopped by a signal after {} steps{}", steps,
                                                 error ? "; no checkpoint was taken: " + *error : "")};
  } else if (const auto reason = is_due(plan_.eval_every) ? reason_to_give_up() : std::nullopt) {
    outcome_ = {Status::interrupted, "given up: " + *reason};
  } else if (is_due(plan_.checkpoint_every)) {
    if (const auto error = take_checkpoint())
      outcome_ = {Status::failed, fmt::format("checkpoint after {} steps: {}", steps, *error)};
  }
}

void Referee::report(const Muster& muster, bool resumed) {
  results::StepRecord record{mileage_.steps, mileage_.training_seconds, std::nullopt, muster.reports,
                             resumed};
  if (record.step > 1) record.step_ms = 1000 * mileage_.steady_seconds / static_cast<double>(record.step - 1);
  reporter_.tell([&](results::RunObserver& observer) { observer.on_step(record); });
}

// False if the loss is not finite.
bool Referee::run_evaluation() {
  if (workload_.validation_batches() == 0) return true;
  const results::Evaluation evaluation =
      evaluate(crew_, workload_, crew_.weights(), plan_.nodes, {crew_.named()});
  reporter_.tell(
      [&](results::RunObserver& observer) { observer.on_evaluation(evaluation, mileage_.training_seconds); });
  return std::isfinite(evaluation.mean.loss);
}

// Only the first process has the run's record, so it decides for all.
bool Referee::needs_more_steps() {
  if (!plan_.may_take_overtime) return false;
  bool is_needed = false;
  reporter_.tell([&](results::RunObserver& observer) { is_needed = observer.needs_more_steps(); });
  return crew_.traffic.all_gather(is_needed ? "more" : "").front() == "more";
}

std::optional<std::string> Referee::reason_to_give_up() {
  std::optional<std::string> reason;
  reporter_.tell([&](results::RunObserver& observer) { reason = observer.reason_to_give_up(); });
  return reason;
}

std::optional<std::string> Referee::take_checkpoint() {
  if (!plan_.checkpointer) return std::nullopt;
  mileage_.wall_seconds = wall_seconds();
  return plan_.checkpointer->save(crew_, mileage_, reporter_);
}

}  // namespace locogym
