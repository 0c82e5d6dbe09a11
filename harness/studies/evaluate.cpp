#include "harness/studies/evaluate.hpp"

#include <fmt/format.h>

#include <cstdlib>

#include "harness/base/exit_status.hpp"
#include "harness/base/messages.hpp"
#include "harness/base/signals.hpp"
#include "harness/studies/board.hpp"
#include "harness/studies/secret.hpp"
#include "harness/studies/suite_input.hpp"
#include "results/store/records.hpp"

namespace locogym {
namespace {

class Evaluator {
 public:
  Evaluator(results::Store& store, const results::Suite& suite, const EvaluateRequest& request)
      : store_(store), suite_(suite), request_(request), trials_(store) {
    for (const results::SuiteWorkload& workload : suite.workloads) {
      Json settings = workload.settings;
      settings.update(request.placement);
      if (suite.timeout) settings["timeout"] = *suite.timeout;
      results::RunDescription description = planner_.plan(settings).workload;
      if (!trials_.secret().empty() && description.config["data"]["options"].contains("permute_vocabulary")) {
        settings = with_secret_vocabulary(trials_.secret(), settings);
        description = planner_.plan(settings).workload;
      }
      stages_.push_back({workload, settings, trials_.enter_contest(suite, workload, description.data_hash)});
    }
    trials_.remember(suite);
  }

  // Plans the entry's trials that have no current result, unless one has failed: no other could change its
  // place.
  void add(const results::Entry& entry) {
    Task task{entry};
    std::vector<PlannedRun> plans;
    for (const Stage& stage : stages_) {
      for (const int64_t seed : suite_.seeds) {
        PlannedRun plan = plan_trial(entry.on(stage.workload), stage, seed);
        const std::optional<results::Trial> trial =
            trials_.find(stage.contest, entry.on(stage.workload), seed);
        const Json run = trial && trial->run ? store_.run(*trial->run) : Json();
        const bool has_result = !run.is_null() && !results::is_mishap(run);
        const bool is_current = has_result && !timed_out_under_another_limit(run) &&
                                plan.identity.repeatable_part().is_answered_by(Pedigree(run));
        if (is_current && !request_.pool.again) {
          if (run["status"] != "finished") return;
          continue;
        }
        task.is_outdated = task.is_outdated || (has_result && !is_current);
        task.slots.push_back({&stage, seed, has_result});
        plans.push_back(std::move(plan));
      }
    }
    for (size_t slot = 0; slot < plans.size(); ++slot) places_.emplace_back(tasks_.size(), slot);
    std::ranges::move(plans, std::back_inserter(plans_));
    tasks_.push_back(std::move(task));
  }

  // False if a run did not finish.
  bool run() {
    const RunPool::Hooks hooks{
        .is_still_wanted = [&](size_t index) { return !tasks_[places_[index].first].has_failed; },
        .on_answer = std::bind_front(&Evaluator::take, this)};
    const std::vector<Answer> answers = RunPool(store_, request_.pool).run(plans_, hooks);
    // Until now the board has shown the results on any former data, marked as outdated.
    if (!catch_interrupts()) {
      for (const Stage& stage : stages_) trials_.make_current(stage.contest);
    }
    return std::ranges::count(answers, Answer::Kind::finished, &Answer::kind) == std::ssize(answers);
  }

 private:
  struct Stage {
    results::SuiteWorkload workload;
    Json settings;
    results::Contest contest;
  };
  struct Slot {
    const Stage* stage;
    int64_t seed;
    bool has_result;
    std::optional<results::Trial> successor{};
  };
  struct Task {
    results::Entry entry;
    std::vector<Slot> slots{};
    bool is_outdated = false;
    bool has_failed = false;
  };

  [[nodiscard]] bool timed_out_under_another_limit(const Json& run) const {
    const std::string message = run["message"].is_string() ? run["message"] : "";
    const size_t place = message.find(results::kTimedOutAfter);
    if (place == std::string::npos) return false;
    return std::strtod(message.c_str() + place + results::kTimedOutAfter.size(), nullptr) != suite_.timeout;
  }

  PlannedRun plan_trial(const results::Entry& entry, const Stage& stage, int64_t seed) {
    Json request = stage.settings;
    request.update({{"label", entry.name}, {"seed", seed}, {"strategy", entry.definition}});
    if (!trials_.secret().empty()) {
      request["seed"] = secret_seed(trials_.secret(), seed);
      trials_.hide_seed(request["seed"]);
    }
    PlannedRun plan = entry.is_baseline() ? planner_.plan(request) : plan_submission(entry, request);
    plan.title = fmt::format("{} on {}, seed {}", entry.name, stage.workload.name, seed);
    return plan;
  }

  // A slip in a submission costs only its own runs, whose processes report it.
  PlannedRun plan_submission(const results::Entry& entry, Json request) {
    request.update({{"strategy", {{"name", file_of(entry)}}}, {"sandbox", true}});
    try {
      if (entry.submission["language"] == "json")
        return planner_.plan(request);  // a stack, known by its options
    } catch (const UsageError&) {       // NOLINT(bugprone-empty-catch)
    }
    return planner_.plan(request, code_of_submission(entry));
  }

  std::string file_of(const results::Entry& submission) {
    return write_submission(store_, submission, folders_[submission.name]);
  }

  // A result goes only when its successor exists. An outdated entry's go together, so that no mean mixes two
  // versions of it; its finished runs wait in the database meanwhile.
  void take(size_t index, const Answer& answer) {
    using enum Answer::Kind;
    Task& task = tasks_[places_[index].first];
    Slot& slot = task.slots[places_[index].second];
    task.has_failed = task.has_failed || answer.kind != finished;
    const bool is_result = answer.kind == finished || answer.kind == diverged || answer.kind == failed;
    if (answer.kind == interrupted || (!is_result && slot.has_result)) return;
    slot.successor =
        answer.run.is_null() ? results::Trial{{}, answer.cause} : results::Trial{answer.run["id"], ""};

    const bool is_whole =
        std::ranges::all_of(task.slots, [](const Slot& each) { return each.successor.has_value(); });
    const bool has_lost = is_result && answer.kind != finished;
    if (task.is_outdated && !is_whole && !has_lost) return;
    store_.database().transaction([&] {
      for (const Slot& each : task.slots) {
        const results::Entry entry = task.entry.on(each.stage->workload);
        if (each.successor) {
          trials_.record(each.stage->contest, entry, each.seed, *each.successor);
        } else if (task.is_outdated) {
          trials_.forget(each.stage->contest, entry, each.seed);
        }
      }
    });
    task.is_outdated = false;
  }

  results::Store& store_;
  const results::Suite& suite_;
  const EvaluateRequest& request_;
  results::Trials trials_;
  Planner planner_;
  std::vector<Stage> stages_;
  std::map<std::string, TemporaryFolder> folders_;  // of submissions' files
  std::vector<Task> tasks_;
  std::vector<PlannedRun> plans_;
  std::vector<std::pair<size_t, size_t>> places_;  // each plan's task and slot
};

}  // namespace

Evaluated evaluate(const std::filesystem::path& database, const EvaluateRequest& request) {
  const std::string secret = request.secret_file.empty() ? "" : digest_of_secret(request.secret_file);
  const results::Suite suite = open_suite(request.suite, remembered_suites(database));
  results::Store store = results::Store::open_or_create(database);
  const std::vector<results::Entry> entries = entries_named(store, suite, request.entries);
  if (!secret.empty()) results::Trials(store).keep_secret(secret);
  Evaluator evaluator(store, suite, request);
  for (const results::Entry& entry : entries) evaluator.add(entry);
  const bool all_finished = evaluator.run();
  if (catch_interrupts()) return {std::nullopt, kFailed};

  results::Board board = read_board(store, suite);
  // As when a file was edited while this ran.
  const bool is_stale = std::ranges::any_of(board.entries, [&](const results::Standing& entry) {
    return entry.entrant.outdated &&
           std::ranges::count(entries, entry.entrant.name, &results::Entry::name) > 0;
  });
  return {std::move(board), all_finished && !is_stale ? kDone : kFailed};
}

}  // namespace locogym
