#include "harness/engine/training.hpp"

#include <ATen/Parallel.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <chrono>
#include <cmath>
#include <mutex>

#include "harness/engine/crew.hpp"
#include "harness/engine/evaluation.hpp"
#include "harness/engine/failure.hpp"
#include "harness/engine/machine.hpp"

namespace locogym {
namespace {

using results::Status;

double seconds_now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

class Trainer {
 public:
  Trainer(TrainingPlan plan, std::shared_ptr<const Workload> workload, StrategyMaker make_strategy,
          results::RunObserver& observer)
      : plan_(std::move(plan)),
        workload_(std::move(workload)),
        make_strategy_(std::move(make_strategy)),
        observer_(&observer),
        world_(Group::world(plan_.nodes)),
        crew_(plan_.nodes, std::max(1, plan_.cores / plan_.threads), plan_.cluster) {
    if (!plan_.start) plan_.start = workload_->initial_weights();
  }

  TrainingResult run() {
    crew_.scheduler.start([this](int node) { run_node(node); }, [this] { crew_.exchange.on_stall(); });
    const bool all_returned = watch();
    {
      const std::scoped_lock lock(observer_mutex_);
      observer_ = nullptr;
    }
    TrainingResult result{.outcome = outcome_, .abandoned_threads = !all_returned};
    // An outcome that all processes agreed on stands, whatever the transport met afterwards.
    const std::exception_ptr cause =
        outcome_.status == Status::running ? crew_.scheduler.stop_cause() : nullptr;
    const Failure failure = cause ? explain(cause, all_returned, result.outcome) : Failure{};
    if (crew_.transport) {
      if (cause)
        crew_.transport->announce_failure(
            fmt::format("{} [rank {}]", failure.message, crew_.traffic.process()),
            static_cast<int>(failure.kind));
      crew_.transport->close();
    }
    if (observer_error_) std::rethrow_exception(observer_error_);
    if (failure.kind == Failure::Kind::usage && all_returned) throw UsageError(failure.message);
    result.disorderly = cause != nullptr;
    if (!cause) result.weights = crew_.weights();
    result.mean = mean_;
    result.outcome.wall_seconds = wall_seconds();
    return result;
  }

 private:
  [[nodiscard]] double wall_seconds() const {
    return seconds_now() - started_ + plan_.resume_at.value_or(Mileage()).wall_seconds;
  }

  // Waits for the nodes, and enforces the timeout. False if some never came back.
  bool watch() {
    constexpr double kGraceSeconds = 3;
    double give_up_at = INFINITY;
    while (!crew_.scheduler.join(std::chrono::milliseconds(20))) {
      const double now = seconds_now();
      if (now > give_up_at) return false;
      if (const std::optional<Crash> crash = crash_watch_.first_crash()) {
        crew_.scheduler.stop(as_exception(*crash));
        return false;
      }
      if (crew_.scheduler.stop_cause()) {
        give_up_at = std::min(give_up_at, now + kGraceSeconds);
      } else if (plan_.timeout_seconds && now - started_ > *plan_.timeout_seconds) {
        std::vector<std::string> phrases = crew_.scheduler.describe_nodes();
        phrases.insert(phrases.begin(), crew_.scheduler.share().first, "");
        crew_.scheduler.stop(std::make_exception_ptr(
            std::runtime_error(fmt::format("timed out after {} s ({}). Raise --timeout if it needs longer.",
                                           *plan_.timeout_seconds, group_by_phrase(phrases)))));
      } else if (crew_.transport && crew_.is_lead() && is_interrupted()) {
        note_dead_ranks();
      }
    }
    return true;
  }

  // When a rank dies, mpirun sends the others SIGTERM and, a moment later, SIGKILL. That moment is the
  // only chance to record the cause.
  void note_dead_ranks() {
    const std::vector<int> silent = crew_.transport->silent_ranks(std::chrono::milliseconds(60));
    if (silent.empty() || std::exchange(silent_ranks_, silent) == silent) return;
    const std::scoped_lock lock(observer_mutex_);
    observer_->on_doom(fmt::format("rank {} stopped answering at step {}, and the job was told to end",
                                   fmt::join(silent, ", "), std::max<int64_t>(completed_, 0)));
  }

  [[nodiscard]] bool is_interrupted() const { return plan_.interrupt != nullptr && *plan_.interrupt; }

  void run_node(int node) {
    const NodeThread marked(node);
    const DeviceStream stream(plan_.devices[node % plan_.devices.size()]);
    const c10::OptionalStreamGuard on_own_stream(stream.own());
    auto& runner = crew_.runners[node - crew_.scheduler.share().first];
    blame_node(node, [&] {
      runner = std::make_unique<NodeRunner>(
          LocalNode::Place{node, plan_.nodes, plan_.steps, plan_.seed, workload_->shard_size(node)},
          stream.device().is_cpu() ? plan_.start->clone() : plan_.start->to(stream.device()), crew_.exchange,
          world_, stream);
      if (stream.device().is_cpu()) runner->node().limit_state(crew_.scheduler.share().count, memory_bytes_);
      runner->init(make_strategy_());
    });
    while (true) {
      crew_.scheduler.meet(node, waiting_for_the_others, [&] {
        const c10::OptionalStreamGuard on_common_stream(stream.common());
        crew_.traffic.act_as(node);
        plan_.start.reset();
        completed_ < 0 && plan_.resume_at ? take_up_checkpoint() : end_step();
        if (stream.own()) crew_.synchronise_devices();
      });
      if (outcome_.status != Status::running) return;
      blame_node(node, [&] { runner->step(completed_, *workload_); });
    }
  }

  void take_up_checkpoint() {
    crew_.synchronise_devices();
    crew_.load(plan_.resume_from);
    mileage_ = *plan_.resume_at;
    report(crew_.muster(false), /*resumed=*/true);
    completed_ = mileage_.steps;
    step_started_ = seconds_now();
  }

  // Runs alone, once every node has ended init_node or a step.
  void end_step() {
    const Muster muster = crew_.muster(is_interrupted());
    const double now = seconds_now();
    const double elapsed = now - std::exchange(step_started_, now);
    const int64_t steps = mileage_.steps = completed_ + 1;
    if (steps > 0) mileage_.training_seconds += elapsed;
    if (steps > 1) mileage_.steady_seconds += elapsed;
    report(muster, /*resumed=*/false);
    if (const auto divergence = describe_divergence(muster.findings, steps - 1)) {
      outcome_ = {Status::diverged, *divergence};
      return;
    }
    if (steps == plan_.steps) crew_.exchange.require_all_met();
    completed_ = steps;

    const double paused = seconds_now();
    const auto is_due = [&](int64_t period) { return period > 0 && steps % period == 0; };
    if ((steps == plan_.steps || is_due(plan_.eval_every)) && !run_evaluation()) {
      outcome_ = {Status::diverged, fmt::format("the validation loss is not finite after {} steps", steps)};
    } else if (steps == plan_.steps) {
      if (plan_.wants_mean) mean_ = merge_replicas(crew_.traffic, crew_.weights()).mean.to(at::kCPU);
      outcome_ = {Status::finished, "", weights_hash(crew_.traffic, crew_.scheduler, crew_.weights())};
    } else if (muster.interrupted) {
      const std::optional<std::string> error = take_checkpoint();
      outcome_ = {Status::interrupted, fmt::format("stopped by a signal after {} steps{}", steps,
                                                   error ? "; no checkpoint was taken: " + *error : "")};
    } else if (is_due(plan_.checkpoint_every)) {
      if (const auto error = take_checkpoint())
        outcome_ = {Status::failed, fmt::format("checkpoint after {} steps: {}", steps, *error)};
    }
    step_started_ += seconds_now() - paused;
  }

  void report(const Muster& muster, bool resumed) {
    results::StepRecord record{mileage_.steps, mileage_.training_seconds, std::nullopt, muster.reports,
                               resumed};
    if (record.step > 1)
      record.step_ms = 1000 * mileage_.steady_seconds / static_cast<double>(record.step - 1);
    tell([&] { observer_->on_step(record); });
  }

  // False if the loss is not finite.
  bool run_evaluation() {
    if (workload_->validation_batches() == 0) return true;
    const results::Evaluation evaluation =
        evaluate(crew_.traffic, crew_.exchange, *workload_, crew_.weights());
    tell([&] { observer_->on_evaluation(evaluation, mileage_.training_seconds); });
    return std::isfinite(evaluation.mean.loss);
  }

  std::optional<std::string> take_checkpoint() {
    if (plan_.keeper == nullptr) return std::nullopt;
    mileage_.wall_seconds = wall_seconds();
    auto error = crew_.save([&] {
      const std::scoped_lock lock(observer_mutex_);
      if (observer_ == nullptr) throw RunStopped{};
      return plan_.keeper->begin(mileage_);
    });
    if (!error) tell([&] { plan_.keeper->committed(mileage_.steps); });
    return error;
  }

  Failure explain(const std::exception_ptr& cause, bool nodes_are_at_rest, results::Outcome& outcome) {
    Failure failure = describe_failure(cause, completed_);
    std::vector<NotFinite> findings(plan_.nodes, NotFinite::nowhere);
    for (size_t i = 0; nodes_are_at_rest && i < crew_.runners.size(); ++i) {
      const auto& runner = crew_.runners[i];
      outcome.last_log.push_back(runner ? runner->node().take_news().log : std::vector<std::string>());
      if (runner) findings[crew_.scheduler.share().first + i] = runner->not_finite_if_known();
    }
    // A strategy that throws on meeting a NaN is not the cause.
    if (const auto divergence = describe_divergence(findings, completed_))
      failure = {Failure::Kind::diverged, *divergence};
    outcome.status = failure.kind == Failure::Kind::diverged ? Status::diverged : Status::failed;
    outcome.message = failure.message;
    return failure;
  }

  // Runs `news`, which uses the observer or the keeper, on the first process.
  void tell(const std::function<void()>& news) {
    if (!crew_.is_lead()) return;
    const std::scoped_lock lock(observer_mutex_);
    if (observer_ == nullptr) throw RunStopped{};
    try {
      news();
    } catch (...) {
      observer_error_ = std::current_exception();
      throw;
    }
  }

  TrainingPlan plan_;
  std::shared_ptr<const Workload> workload_;
  StrategyMaker make_strategy_;
  std::mutex observer_mutex_;
  results::RunObserver* observer_;  // null once run() is returning
  std::exception_ptr observer_error_;
  std::vector<int> silent_ranks_;
  CrashWatch crash_watch_;
  int64_t memory_bytes_ = memory_bytes();
  double started_ = seconds_now();
  std::shared_ptr<const Group> world_;
  Crew crew_;

  // Written only between steps.
  std::atomic<int64_t> completed_ = -1;  // steps; -1 during init_node
  results::Outcome outcome_{Status::running};
  std::optional<Weights> mean_;
  Mileage mileage_;
  double step_started_ = seconds_now();
};

}  // namespace

TrainingResult train(const TrainingPlan& plan, std::shared_ptr<const Workload> workload,
                     StrategyMaker make_strategy, results::RunObserver& observer) {
  at::set_num_threads(plan.threads);
  auto trainer = std::make_unique<Trainer>(plan, std::move(workload), std::move(make_strategy), observer);
  TrainingResult result = trainer->run();
  // Threads that are still running need all that it owns.
  if (result.abandoned_threads) static_cast<void>(trainer.release());  // NOLINT(bugprone-unused-return-value)
  return result;
}

}  // namespace locogym
