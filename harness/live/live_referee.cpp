#include "harness/live/live_referee.hpp"

#include <fmt/format.h>

#include "harness/engine/evaluation.hpp"
#include "harness/engine/failure.hpp"

namespace locogym {

using results::Status;

LiveReferee::LiveReferee(const Stage& stage, const LivePlan& plan, const Roster& roster, const Wires& wires)
    : stage_(stage),
      plan_(plan),
      roster_(roster),
      wires_(wires),
      timesheet_(stage.plan.nodes),
      news_(roster.size()) {}

void LiveReferee::hear(const Participant& from, Boundary boundary) {
  results::NodeReport& report = boundary.report;
  for (TraceReader trace(report.trace); !trace.at_end();) {
    const TraceEvent event = trace.next();
    if (const auto* computed = std::get_if<Computed>(&event))
      (computed->in_model ? model_cpu_seconds_ : strategy_cpu_seconds_) +=
          1e-9 * static_cast<double>(computed->nanoseconds);
  }
  results::NodeReport& news = news_[from.rank];
  for (results::CurvePoint& point : report.curves)
    news.curves.push_back({std::move(point.name), point.value, boundary.step});
  std::ranges::move(report.log, std::back_inserter(news.log));
  if (from.is_server) return;

  const int64_t period = stage_.plan.eval_every;
  has_reached_a_period_ = has_reached_a_period_ || (period > 0 && boundary.step % period == 0);
  if (!boundary.has_stepped) return;
  news.loss = report.loss;
  if (report.learning_rate) news_.front().learning_rate = report.learning_rate;
  furthest_ = std::max(furthest_, boundary.step);
  ++steps_computed_;
  timesheet_.count_step(from.rank);
  if (boundary.finding != NotFinite::nowhere && !divergence_) {
    std::vector<NotFinite> findings(from.rank + 1, NotFinite::nowhere);
    findings.back() = boundary.finding;
    divergence_ = describe_divergence(findings, boundary.step - 1);
  }
}

void LiveReferee::look(double now) {
  if (divergence_) return end(now, Status::diverged, *divergence_);
  const auto is_starting = [](const Participant& each) {
    return each.standing == Participant::Standing::starting;
  };
  if (furthest_ > recorded_step_ && (furthest_ > 0 || std::ranges::none_of(roster_, is_starting)))
    record(now, /*cuts=*/false);
  if (!std::exchange(has_reached_a_period_, false) || keeps_times()) return;

  // The node that was last found furthest behind mostly still is, which saves a look at all.
  const auto step_of = [&](int node) { return is_starting(roster_[node]) ? -1 : roster_[node].step; };
  if (roster_[laggard_].has_weights() && step_of(laggard_) < periods_ * stage_.plan.eval_every) return;
  int64_t behind = stage_.plan.steps;
  for (const int node : nodes_with_weights()) {
    if (step_of(node) > behind) continue;
    behind = step_of(node);
    laggard_ = node;
  }
  // That of the last step is finish()'s.
  if (behind < periods_ * stage_.plan.eval_every || behind == stage_.plan.steps) return;
  periods_ = behind / stage_.plan.eval_every + 1;
  if (run_evaluation(now, /*is_needed=*/false)) give_up_if_hopeless(now);
}

bool LiveReferee::goes_on(double now) {
  if (stage_.referee.goes_on() && stage_.referee.is_interrupted()) {
    end(now, Status::interrupted,
        fmt::format("stopped by a signal at {:g} s of simulated time; a live run takes no checkpoint", now));
  }
  return stage_.referee.goes_on();
}

double LiveReferee::next_time() const {
  const double duration = plan_.duration.value_or(INFINITY);
  if (!keeps_times()) return duration;
  const int64_t every = stage_.plan.eval_every;
  // In overtime, a run that was to be evaluated only at its end is so after each further duration.
  const double periodic = every > 0 ? static_cast<double>(periods_ * every) * plan_.step_seconds
                                    : static_cast<double>(periods_ + 1) * duration;
  return !has_spent_duration_ && periodic >= duration * (1 - 1e-9) ? duration : periodic;
}

void LiveReferee::keep_time() {
  const double now = next_time();
  const bool is_duration = !has_spent_duration_ && now == plan_.duration;
  has_spent_duration_ = has_spent_duration_ || is_duration;
  while (keeps_times() && next_time() <= now * (1 + 1e-9)) ++periods_;
  if (!run_evaluation(now, /*is_needed=*/is_duration)) return;
  bool needs_more = !has_spent_duration_ || replicas().empty();
  if (!needs_more && stage_.plan.may_take_overtime)
    stage_.reporter.tell([&](results::RunObserver& observer) { needs_more = observer.needs_more_steps(); });
  needs_more ? give_up_if_hopeless(now) : conclude();
}

void LiveReferee::finish(double now) {
  if (run_evaluation(now, /*is_needed=*/true)) conclude();
}

void LiveReferee::end(double now, Status status, std::string message) {
  record(now, /*cuts=*/true);
  stage_.referee.conclude({status, std::move(message)});
}

double LiveReferee::training_seconds() const {
  return stage_.referee.seconds_in_this_process() - evaluating_seconds_;
}

std::vector<int> LiveReferee::nodes_with_weights() const {
  std::vector<int> nodes;
  for (int node = 0; node < stage_.plan.nodes; ++node) {
    if (roster_[node].has_weights()) nodes.push_back(node);
  }
  return nodes;
}

std::vector<Weights> LiveReferee::replicas() const {
  std::vector<Weights> all;
  for (const int node : nodes_with_weights()) all.push_back(roster_[node].shown);
  if (all.empty() && named().defined()) {
    Weights& stand_in = all.emplace_back(roster_.front().shown);
    stand_in.parameters = named().to(stand_in.parameters.device());
  }
  return all;
}

Named LiveReferee::all_named() const {
  Named all{.by_server = named()};
  for (const int node : nodes_with_weights()) all.by_node.push_back(roster_[node].named);
  return all;
}

void LiveReferee::record(double now, bool cuts) {
  results::StepRecord record{.step = furthest_,
                             .wall_seconds = training_seconds(),
                             .nodes = std::exchange(news_, std::vector<results::NodeReport>(news_.size())),
                             .live = timesheet_.take_progress(now, cuts)};
  for (int rank = 0; rank < std::ssize(record.nodes); ++rank)
    record.nodes[rank].traffic = wires_.traffic(rank);
  record.live->model_cpu_seconds = model_cpu_seconds_;
  record.live->strategy_cpu_seconds = strategy_cpu_seconds_;
  // A step is as many passes as there are nodes, whoever takes them.
  if (furthest_ <= 1) {
    first_step_ended_ = record.wall_seconds;
    steps_in_first_ = steps_computed_;
  } else {
    record.step_ms = 1000 * (record.wall_seconds - first_step_ended_) * stage_.plan.nodes /
                     static_cast<double>(steps_computed_ - steps_in_first_);
  }
  recorded_step_ = furthest_;
  stage_.referee.note_progress(furthest_);
  stage_.reporter.tell([&](results::RunObserver& observer) { observer.on_step(record); });
}

bool LiveReferee::run_evaluation(double now, bool is_needed) {
  const std::vector<Weights> local = replicas();
  if (local.empty() && is_needed) {
    end(now, Status::failed,
        fmt::format("all nodes are down when the run ends, at {:g} s, so there is no model to score", now));
    return false;
  }
  record(now, /*cuts=*/true);
  if (local.empty() || stage_.workload.validation_batches() == 0) return true;

  const double trained = training_seconds();
  const std::vector<int> nodes = nodes_with_weights();
  results::Evaluation evaluation =
      evaluate(stage_.crew, stage_.workload, local, static_cast<int>(local.size()), all_named());
  evaluation.nodes_up = static_cast<int>(nodes.size());
  evaluation.merge_seconds = wires_.merge_seconds(now, nodes, evaluation.merge_bytes);
  stage_.reporter.tell([&](results::RunObserver& observer) { observer.on_evaluation(evaluation, trained); });
  evaluating_seconds_ += training_seconds() - trained;
  if (std::isfinite(evaluation.mean.loss)) return true;
  stage_.referee.conclude(
      {Status::diverged, fmt::format("the validation loss is not finite at {:g} s", now)});
  return false;
}

void LiveReferee::give_up_if_hopeless(double now) {
  std::optional<std::string> reason;
  stage_.reporter.tell([&](results::RunObserver& observer) { reason = observer.reason_to_give_up(); });
  if (reason) end(now, Status::interrupted, "given up: " + *reason);
}

void LiveReferee::conclude() {
  std::vector<Weights> local = replicas();
  std::optional<Weights> scored;
  if (stage_.plan.wants_mean) scored = scored_model(stage_.crew.traffic, local, all_named());
  if (named().defined()) local.emplace_back(roster_.front().shown).parameters = named();
  stage_.referee.conclude(
      {Status::finished, "", weights_hash(stage_.crew.traffic, stage_.crew.scheduler, local)},
      std::move(scored));
}

}  // namespace locogym
