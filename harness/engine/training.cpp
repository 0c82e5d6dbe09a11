#include "harness/engine/training.hpp"

#include <ATen/Parallel.h>
#include <ATen/core/grad_mode.h>
#include <fmt/format.h>

#include <chrono>
#include <cmath>
#include <mutex>

#include "harness/engine/evaluation.hpp"
#include "harness/engine/failure.hpp"
#include "harness/engine/node_runner.hpp"

namespace locogym {
namespace {

using results::Status;

double seconds_now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

void prepare_compute_thread() {
  at::init_num_threads();
  at::GradMode::set_enabled(false);
}

class Trainer {
 public:
  Trainer(const TrainingPlan& plan, std::shared_ptr<const Workload> workload, StrategyMaker make_strategy,
          results::RunObserver& observer)
      : plan_(plan),
        workload_(std::move(workload)),
        make_strategy_(std::move(make_strategy)),
        observer_(&observer),
        start_(workload_->initial_weights()),
        world_(Group::world(plan.nodes)),
        scheduler_({0, plan.nodes}, plan.cores, prepare_compute_thread),
        exchange_(scheduler_, plan.nodes),
        traffic_(exchange_, {0}),
        runners_(scheduler_.share().count) {}

  TrainingResult run() {
    scheduler_.start([this](int node) { run_node(node); }, [this] { exchange_.on_stall(); });
    TrainingResult result{.outcome = {}, .weights = {}, .abandoned_threads = !watch()};
    {
      const std::scoped_lock lock(observer_mutex_);
      observer_ = nullptr;
    }
    if (observer_error_) std::rethrow_exception(observer_error_);
    if (const std::exception_ptr cause = scheduler_.stop_cause()) {
      if (completed_ < 0 && !result.abandoned_threads) rethrow_if_usage_error(cause);
      result.outcome = {Status::failed, describe_failure(cause, completed_)};
      if (!result.abandoned_threads) add_what_the_nodes_left(result.outcome);
    } else {
      result.outcome = outcome_;
      result.weights = local_weights();
    }
    result.outcome.wall_seconds = seconds_now() - started_;
    return result;
  }

 private:
  // Waits for the nodes, and enforces the timeout. False if some never came back.
  bool watch() {
    constexpr double kGraceSeconds = 3;
    double give_up_at = INFINITY;
    while (!scheduler_.join(std::chrono::milliseconds(50))) {
      const double now = seconds_now();
      if (now > give_up_at) return false;
      if (scheduler_.stop_cause()) {
        give_up_at = std::min(give_up_at, now + kGraceSeconds);
      } else if (plan_.timeout_seconds && now - started_ > *plan_.timeout_seconds) {
        scheduler_.stop(std::make_exception_ptr(std::runtime_error(
            fmt::format("timed out after {} s ({}). Raise --timeout if it needs longer.",
                        *plan_.timeout_seconds, group_by_phrase(scheduler_.describe_nodes())))));
      }
    }
    return true;
  }

  void run_node(int node) {
    auto& runner = runners_[node - scheduler_.share().first];
    blame_node(node, [&] {
      runner = std::make_unique<NodeRunner>(LocalNode::Place{node, plan_.nodes, plan_.steps, plan_.seed},
                                            start_.clone(), exchange_, world_);
      runner->init(make_strategy_());
    });
    while (true) {
      scheduler_.meet(node, waiting_for_others_, [&] { end_step(node); });
      if (outcome_.status != Status::running) return;
      blame_node(node, [&] { runner->step(completed_, *workload_); });
    }
  }

  // Runs alone, once every node has ended init_node or a step.
  void end_step(int actor) {
    traffic_.act_as(actor);
    start_ = {};
    results::StepRecord record = close_step();
    tell([&](results::RunObserver& observer) { observer.on_step(record); });
    if (const auto divergence = find_divergence(record.step - 1)) {
      outcome_ = {Status::diverged, *divergence};
      return;
    }
    const bool is_last = record.step == plan_.steps;
    if (is_last) exchange_.require_all_met();
    completed_ = record.step;
    if (is_last || (plan_.eval_every > 0 && completed_ % plan_.eval_every == 0)) run_evaluation();
    if (outcome_.status != Status::running) return;
    if (is_last) {
      outcome_ = {Status::finished, "", weights_hash(traffic_, scheduler_, local_weights())};
    } else if (plan_.interrupt != nullptr && *plan_.interrupt) {
      outcome_ = {Status::interrupted, fmt::format("stopped by a signal after {} steps", completed_.load())};
    }
  }

  results::StepRecord close_step() {
    const double now = seconds_now();
    const double elapsed = now - std::exchange(step_started_, now);
    results::StepRecord record{.step = completed_ + 1, .wall_seconds = training_seconds_ += elapsed};
    if (record.step > 1) {
      steady_seconds_ += elapsed;
      record.step_ms = 1000 * steady_seconds_ / static_cast<double>(record.step - 1);
    }
    for (const auto& runner : runners_) record.nodes.push_back(runner->take_report());
    return record;
  }

  void run_evaluation() {
    if (workload_->validation_batches() == 0) return;
    const double began = seconds_now();
    const results::Evaluation evaluation = evaluate(traffic_, exchange_, *workload_, local_weights());
    tell([&](results::RunObserver& observer) { observer.on_evaluation(evaluation, training_seconds_); });
    if (!std::isfinite(evaluation.mean.loss)) {
      outcome_ = {Status::diverged,
                  fmt::format("the validation loss is not finite after {} steps", completed_.load())};
    }
    step_started_ += seconds_now() - began;
  }

  [[nodiscard]] std::optional<std::string> find_divergence(int64_t step) const {
    std::vector<NotFinite> findings;
    findings.reserve(runners_.size());
    for (const auto& runner : runners_)
      findings.push_back(runner ? runner->not_finite() : NotFinite::nowhere);
    return describe_divergence(findings, step);
  }

  // A strategy that throws on meeting a NaN is not the cause.
  void add_what_the_nodes_left(results::Outcome& outcome) {
    if (const auto divergence = find_divergence(completed_)) outcome = {Status::diverged, *divergence};
    for (const auto& runner : runners_) {
      outcome.last_log.push_back(runner ? runner->node().take_news().log : std::vector<std::string>());
    }
  }

  [[nodiscard]] std::vector<Weights> local_weights() const {
    std::vector<Weights> weights;
    weights.reserve(runners_.size());
    for (const auto& runner : runners_) weights.push_back(runner->weights());
    return weights;
  }

  void tell(const std::function<void(results::RunObserver&)>& news) {
    const std::scoped_lock lock(observer_mutex_);
    if (observer_ == nullptr) throw RunStopped{};
    try {
      news(*observer_);
    } catch (...) {
      observer_error_ = std::current_exception();
      throw;
    }
  }

  TrainingPlan plan_;
  std::shared_ptr<const Workload> workload_;
  StrategyMaker make_strategy_;
  std::mutex observer_mutex_;
  results::RunObserver* observer_;  // null once run() has returned
  std::exception_ptr observer_error_;
  double started_ = seconds_now();
  Weights start_;
  std::shared_ptr<const Group> world_;
  Scheduler scheduler_;
  Exchange exchange_;
  HarnessTraffic traffic_;
  std::vector<std::unique_ptr<NodeRunner>> runners_;
  Scheduler::Describe waiting_for_others_ = [] { return "done with the step, waiting for the others"; };

  // Written only in end_step.
  std::atomic<int64_t> completed_ = -1;  // steps; -1 during init_node
  results::Outcome outcome_{Status::running};
  double step_started_ = seconds_now();
  double training_seconds_ = 0;
  double steady_seconds_ = 0;  // without the first step
};

}  // namespace

TrainingResult train(const TrainingPlan& plan, std::shared_ptr<const Workload> workload,
                     StrategyMaker make_strategy, results::RunObserver& observer) {
  at::set_num_threads(1);
  auto trainer = std::make_unique<Trainer>(plan, std::move(workload), std::move(make_strategy), observer);
  TrainingResult result = trainer->run();
  // Threads that are still running need all that it owns.
  if (result.abandoned_threads) static_cast<void>(trainer.release());
  return result;
}

}  // namespace locogym
