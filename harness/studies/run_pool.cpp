#include "harness/studies/run_pool.hpp"

#include <fmt/format.h>

#include <thread>

#include "harness/base/driver.hpp"
#include "harness/base/exit_status.hpp"
#include "harness/base/messages.hpp"
#include "harness/base/resources.hpp"
#include "harness/base/signals.hpp"
#include "harness/base/text.hpp"
#include "results/scoring/leaderboard.hpp"

namespace locogym {

using Kind = Answer::Kind;

std::string Answer::outcome() const {
  if (kind == Kind::untried) return "not run";
  if (kind == Kind::outdated) return "outdated: it " + cause;
  if (kind == Kind::given_up) return run["message"].is_string() ? run["message"] : "given up";
  return outcome_of(run, cause);
}

results::Attempt Answer::as_attempt(int64_t seed) const {
  if (kind == Kind::finished) return {seed, run["id"].get<int64_t>()};
  const bool is_pending = kind == Kind::untried || kind == Kind::interrupted;
  using results::Result;
  return {seed,
          {},
          is_pending               ? Result::incomplete
          : kind == Kind::given_up ? Result::stopped
                                   : Result::failed,
          outcome()};
}

RunPool::RunPool(results::Store& store, const PoolSettings& settings, bool shows_progress)
    : store_(store),
      settings_(settings),
      shows_progress_(shows_progress),
      known_(store, settings.again),
      claims_(store),
      memory_bytes_(static_cast<double>(memory_bytes())) {}

std::vector<Answer> RunPool::run(std::span<const PlannedRun> plans, const Hooks& hooks) {
  using Clock = std::chrono::steady_clock;
  plans_ = plans;
  hooks_ = hooks;
  answers_.assign(plans.size(), {});
  expected_ = std::max(expected_, settled_ + plans.size());
  const size_t settled_before = settled_;
  for (size_t index = 0; index < plans.size(); ++index) {
    if (!settle_if_known(index)) waiting_.push_back(index);
  }
  tell_driver("runs", {{"done", settled_}, {"total", expected_}});
  if (const size_t known = settled_ - settled_before; known > 0) {
    const bool streams = plans.front().request.contains("log");
    print_message(fmt::format("{} of {} runs are in the database already{}; --again runs them anew", known,
                              plans.size(), streams ? ", and --log does not stream those" : ""));
  }

  bool has_announced_stop = false;
  Clock::time_point next_look;
  while (!waiting_.empty() || !jobs_.empty()) {
    if (catch_interrupts()) {
      waiting_.clear();
      if (!jobs_.empty() && !std::exchange(has_announced_stop, true)) {
        print_message(
            "locogym: stopping; waiting for each run under way to end its step and take a checkpoint. A "
            "second signal ends them at once.");
      }
    }
    // Another process's claim may be released at any time.
    if (reap() || Clock::now() >= next_look) {
      start_what_fits();
      next_look = Clock::now() + std::chrono::milliseconds(200);
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  if (store_error_) std::rethrow_exception(store_error_);
  return std::move(answers_);
}

bool RunPool::settle_if_known(size_t index) {
  const PlannedRun& plan = plans_[index];
  const Json run = plan.saves_weights ? Json() : known_.find(plan);
  if (!run.is_null()) settle(index, answer_from(plan, run));
  return !run.is_null();
}

void RunPool::start_what_fits() {
  if (store_error_ || (store_.database().has_moved() && !jobs_.empty())) return;  // the children end first
  store_.require_in_place();
  claims_.renew();
  for (auto next = waiting_.begin(); next != waiting_.end() && !catch_interrupts();) {
    const size_t index = *next;
    if (hooks_.is_still_wanted && !hooks_.is_still_wanted(index)) {
      next = waiting_.erase(next);
      continue;
    }
    if (!has_room_for(plans_[index])) return;
    const std::string key = plans_[index].identity.key();
    if (!claims_.take(key)) {
      ++next;
      continue;
    }
    next = waiting_.erase(next);
    if (settle_if_known(index)) {
      claims_.release(key);
    } else {
      start(index);
    }
  }
  if (jobs_.empty() && !waiting_.empty()) print_once("waiting for runs that another locogym is making");
}

// A run that has the machine to itself gets all of it, since spare cores help it to evaluate.
int RunPool::cores_for(const PlannedRun& plan) const {
  const bool is_alone = settings_.jobs ? settings_.jobs == 1 : !plan.is_on_cpu;
  if (is_alone || plan.saves_weights || plans_.size() == 1) return plan.cores_allowed;
  return std::clamp(plan.cores_allowed / settings_.jobs.value_or(1), plan.threads, plan.cores_wanted);
}

bool RunPool::has_room_for(const PlannedRun& plan) const {
  if (jobs_.empty()) return true;
  if (plan.saves_weights) return false;  // all would write one file
  if (settings_.jobs) return std::ssize(jobs_) < *settings_.jobs;
  int cores = cores_for(plan);
  double bytes = plan.memory_bytes;
  for (const Job& job : jobs_) {
    cores += job.cores;
    bytes += plans_[job.index].memory_bytes;
  }
  return cores <= plan.cores_allowed && bytes <= memory_bytes_;
}

void RunPool::start(size_t index) {
  const PlannedRun& plan = plans_[index];
  const int cores = cores_for(plan);
  Json request = plan.request;
  request["cores"] = cores;
  ChildRun::Manner manner{.shows_messages = shows_progress_, .bar = plan.bar};
  // Two progress bars would overwrite each other.
  if (cores < plan.cores_allowed || settings_.jobs > 1) manner.environment["TERM"] = "dumb";
  jobs_.push_back({index, cores, std::make_unique<ChildRun>(store_, request, manner)});
}

bool RunPool::reap() {
  for (auto job = jobs_.begin(); job != jobs_.end(); ++job) {
    std::optional<ChildRun::Ended> ended;
    try {
      ended = job->child->poll();
    } catch (const results::StoreError&) {
      // The others may be saving their runs elsewhere.
      jobs_.erase(job);
      waiting_.clear();
      store_error_ = std::current_exception();
      return false;
    }
    if (!ended) continue;
    const size_t index = job->index;
    const PlannedRun& plan = plans_[index];
    jobs_.erase(job);
    Answer answer{catch_interrupts() ? Kind::interrupted : Kind::refused,
                  {},
                  ended->cause,
                  ended->exit.status == kBadInput};
    if (!ended->run.is_null()) answer = answer_from(plan, ended->run);
    // A child that shows its messages has said all else itself.
    if (!shows_progress_ && answer.kind == Kind::finished && !ended->exit.succeeded())
      print_warning(ended->cause);
    if ((!shows_progress_ && !is_driven()) || answer.kind == Kind::mishap || ended->exit.signal != 0)
      print_message(fmt::format("[{}/{}] {}: {}", settled_ + 1, expected_,
                                shortened(printable(plan.title), 200), answer.outcome()));
    if (answer.kind == Kind::refused) tell_driver("refusal", {{"message", answer.cause}});
    settle(index, std::move(answer));
    tell_driver("runs", {{"done", settled_}, {"total", expected_}});
    claims_.release(plan.identity.key());
    return true;
  }
  return false;
}

Answer RunPool::answer_from(const PlannedRun& plan, const Json& run) const {
  if (run["status"] == "finished") return {Kind::finished, run};
  if (run["status"] == "diverged") return {Kind::diverged, run};
  if (plan.was_given_up(store_, run)) return {Kind::given_up, run};
  if (!results::is_mishap(run)) return {Kind::failed, run};
  return {catch_interrupts() ? Kind::interrupted : Kind::mishap, run};
}

void RunPool::settle(size_t index, Answer answer) {
  ++settled_;
  answers_[index] = std::move(answer);
  if (hooks_.on_answer) hooks_.on_answer(index, answers_[index]);
}

void RunPool::mark_outdated(std::span<const PlannedRun> plans, std::span<Answer> answers) {
  for (size_t index = 0; index < plans.size(); ++index) {
    Answer& answer = answers[index];
    if (answer.run.is_null()) continue;
    if (const auto reason = plans[index].identity.repeatable_part().why_not(Pedigree(answer.run))) {
      answer = {Kind::outdated, answer.run, *reason};
      print_once(
          "locogym: a file was edited while the study ran, so some results are left out; run it again");
    }
  }
}

}  // namespace locogym
