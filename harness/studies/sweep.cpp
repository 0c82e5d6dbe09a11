#include "harness/studies/sweep.hpp"

#include <fmt/format.h>

#include <ranges>

#include "harness/base/exit_status.hpp"
#include "harness/base/messages.hpp"
#include "harness/base/signals.hpp"
#include "harness/studies/refinement.hpp"
#include "harness/studies/sweep_plan.hpp"
#include "results/scoring/score_json.hpp"

namespace locogym {
namespace {

// Runs a sweep's settings a wave at a time, and keeps their ranking.
class Waves {
 public:
  Waves(results::Store& store, const SweepRequest& request, const Sweep& sweep,
        std::vector<PlannedRun>& plans)
      : store_(store), request_(request), sweep_(sweep), plans_(plans), pool_(store, request.pool) {
    pool_.expect(plans.size() + static_cast<size_t>(request.refine) * request.seeds.value_or(1));
  }

  void run_all_at_once() { answers_ = pool_.run(plans_); }

  // Runs the settings before `end` that have not been, each held against all the waves before it. So what is
  // given up depends neither on how many run at once, nor on how many follow.
  void run_up_to(size_t end) {
    const std::optional<results::Bar> bar = request_.stops_early ? next_bar() : std::nullopt;
    const size_t first = answers_.size();
    const size_t count = sweep_.settings[end - 1].trials.back() + 1 - first;
    for (size_t trial = first; bar && trial < first + count; ++trial) {
      plans_[trial].bar = bar;
      if (bar->leader_seconds > 0) plans_[trial].bar->topology = sweep_.trials[trial].topology;
    }
    std::ranges::move(pool_.run(std::span(plans_).subspan(first, count)), std::back_inserter(answers_));
    ranking_ = rank_settings(end);
  }

  // Of the waves so far; null until a setting has finished.
  [[nodiscard]] const results::Standing* leader() const {
    return !ranking_.empty() && ranking_.front().is_ranked() ? &ranking_.front() : nullptr;
  }
  std::vector<Answer>& answers() { return answers_; }

  // Of the first `count` settings.
  [[nodiscard]] std::vector<results::Standing> rank_settings(size_t count) const {
    std::vector<results::Standing> standings;
    for (const SweepSetting& setting : std::span(sweep_.settings).first(count)) {
      const SweepTrial& first = sweep_.trials[setting.trials.front()];
      results::Leg leg{"", sweep_.target_loss, first.network, sweep_.budget_seconds};
      for (const size_t trial : setting.trials)
        leg.attempts.push_back(answers_[trial].as_attempt(sweep_.trials[trial].seed));
      standings.push_back(score(store_, {setting.name, first.strategy}, {leg}));
    }
    return rank(std::move(standings));
  }

 private:
  // A run is held against the leader's worst seed.
  [[nodiscard]] std::optional<results::Bar> next_bar() const {
    if (leader() == nullptr) return std::nullopt;
    std::vector<int64_t> finished;
    for (const results::Standing& entry : ranking_)
      std::ranges::copy(entry.legs.front().runs, std::back_inserter(finished));
    results::Bar bar{std::max(std::ranges::max(leader()->losses), sweep_.target_loss.value_or(-INFINITY)),
                     results::median_losses(store_, finished), sweep_.budget_seconds.value_or(0)};
    if (leader()->result == results::Result::reached) {
      bar.goal_loss = *sweep_.target_loss;
      // Runs near the leader differ too little for a guess to tell them apart. Only the clock ends those.
      if (ranking_.size() >= static_cast<size_t>(*request_.tune)) bar.median_loss.clear();
      bar.leader_seconds = std::exp(std::ranges::max(leader()->log_seconds));
    }
    return bar;
  }

  results::Store& store_;
  const SweepRequest& request_;
  const Sweep& sweep_;
  std::vector<PlannedRun>& plans_;
  RunPool pool_;
  std::vector<Answer> answers_;
  std::vector<results::Standing> ranking_;
};

void refine(Waves& waves, SweepPlanner& planner, const SweepRequest& request, const Sweep& sweep) {
  Refinement refinement(planner.space(), request.search_seed);
  const auto is_open = [&](const SweepPoint& point) { return !planner.has(point) && planner.accepts(point); };
  const size_t total = sweep.settings.size() + request.refine;
  while (sweep.settings.size() < total && !catch_interrupts()) {
    const results::Standing* leader = waves.leader();
    const std::vector<SweepPoint> points =
        leader == nullptr ? std::vector<SweepPoint>()
                          : refinement.around(sweep.settings[leader->given_place].point, is_open);
    if (points.empty()) {
      print_warning(
          fmt::format("--refine ends {} points early, as {}", total - sweep.settings.size(),
                      leader == nullptr ? "no trial has finished" : "all near the best have been tried"));
      return;
    }
    for (const SweepPoint& point : points | std::views::take(total - sweep.settings.size()))
      planner.add(point);
    waves.run_up_to(sweep.settings.size());
  }
}

// The first wave runs whole, and each later one is as large as all before it.
void tune(Waves& waves, SweepPlanner& planner, const SweepRequest& request, const Sweep& sweep) {
  const size_t count = sweep.settings.size();
  // Under a budget, a poor trial that runs whole is a long one.
  const size_t first_wave = !request.stops_early                          ? count
                            : sweep.budget_seconds || request.has_start() ? 1
                                                                          : 4;
  for (size_t done = 0; done < count;) {
    done = std::min(std::max(first_wave, 2 * done), count);
    waves.run_up_to(done);
  }
  refine(waves, planner, request, sweep);
}

// A search is expected to find settings that diverge, or are hopeless.
bool is_expected(Answer::Kind kind) {
  return kind == Answer::Kind::finished || kind == Answer::Kind::diverged || kind == Answer::Kind::given_up;
}

Json values_json(const SweepPoint& point) {
  Json values = Json::object();
  for (const auto& [key, value] : point) values[key] = value;
  return values;
}

Json trial_json(const SweepTrial& trial) {
  const auto of_run = [&](const char* key) {
    return trial.answer.run.is_null() ? Json() : trial.answer.run[key];
  };
  const bool is_current = trial.answer.kind != Answer::Kind::outdated;
  const std::optional<results::RunTiming>& timing = trial.timing;
  return {{"values", values_json(trial.point)},
          {"strategy", trial.strategy},
          {"network", trial.network ? Json(trial.network->name) : Json()},
          {"id", of_run("id")},
          {"status", status_of(trial)},
          {"val_loss", is_current ? of_run("val_loss") : Json()},
          {"node0_loss", is_current ? of_run("node0_loss") : Json()},
          {"wire_bytes", of_run("wire_bytes")},
          {"sim_seconds", timing ? Json(timing->planned_seconds) : Json()},
          {"seconds_to_target", timing && timing->crossing ? Json(timing->crossing->seconds) : Json()},
          {"seed", trial.seed},
          {"goodput", trial.answer.run.is_null() ? Json() : trial.answer.run.value("goodput", Json())}};
}

}  // namespace

std::optional<size_t> Sweep::best_trial() const {
  if (!entries.front().is_ranked()) return std::nullopt;
  return settings[entries.front().given_place].trials.front();
}

size_t Sweep::most_seeds() const {
  return std::ranges::max(settings, {}, [](const SweepSetting& setting) { return setting.trials.size(); })
      .trials.size();
}

Sweep sweep(const std::filesystem::path& database, const SweepRequest& request) {
  Sweep sweep;
  SweepPlanner planner(database, request, sweep);
  results::Store store = results::Store::open_or_create(database);
  Waves waves(store, request, sweep, planner.plans());
  request.tune ? tune(waves, planner, request, sweep) : waves.run_all_at_once();
  RunPool::mark_outdated(planner.plans(), waves.answers());

  sweep.entries = waves.rank_settings(sweep.settings.size());
  for (const results::Standing& entry : sweep.entries) {
    const std::vector<results::RunTiming>& timings = entry.legs.front().timings;
    for (const size_t index : sweep.settings[entry.given_place].trials) {
      SweepTrial& trial = sweep.trials[index];
      trial.answer = std::move(waves.answers()[index]);
      if (trial.answer.kind == Answer::Kind::finished)
        trial.answer.run = store.without_overtime(trial.answer.run);
      if (!is_expected(trial.answer.kind)) sweep.exit_status = kFailed;
      if (trial.answer.kind != Answer::Kind::finished || !trial.network) continue;
      trial.timing =
          *std::ranges::find(timings, trial.answer.run["id"].get<int64_t>(), &results::RunTiming::run);
    }
  }
  if (request.tune && sweep.best_trial())
    sweep.keys_at_edge = planner.keys_at_edge(sweep.trials[*sweep.best_trial()].point);
  if (!sweep.best_trial() || catch_interrupts()) sweep.exit_status = kFailed;
  return sweep;
}

std::string status_of(const SweepTrial& trial) {
  const Answer& answer = trial.answer;
  if (answer.kind == Answer::Kind::given_up) return "stopped";
  if (answer.kind == Answer::Kind::outdated) return "outdated";
  if (!answer.run.is_null()) return answer.run["status"];
  return answer.kind == Answer::Kind::refused ? "failed" : "interrupted";
}

Json json_of(const Sweep& sweep) {
  Json whole{{"target_loss", json_or_null(sweep.target_loss)},
             {"best", json_or_null(sweep.best_trial())},
             {"trials", Json::array()},
             {"seeds", sweep.most_seeds()},
             {"search", sweep.ranges.empty() ? Json() : values_json(sweep.ranges)},
             {"at_edge", sweep.keys_at_edge},
             {"budget_seconds", json_or_null(sweep.budget_seconds)},
             {"entries", Json::array()}};
  for (const SweepTrial& trial : sweep.trials) whole["trials"].push_back(trial_json(trial));
  for (const results::Standing& entry : sweep.entries) {
    const SweepSetting& setting = sweep.settings[entry.given_place];
    const std::optional<results::Pairing> pairing =
        entry.rank == 1 ? std::nullopt : pair_up(sweep.entries.front(), entry);
    Json line = json_of(entry, results::BoardDetail::scores);
    line.update({{"values", values_json(setting.point)},
                 {"trials", setting.trials},
                 {"against_best", pairing ? json_of(*pairing) : Json()}});
    whole["entries"].push_back(std::move(line));
  }
  return whole;
}

}  // namespace locogym
