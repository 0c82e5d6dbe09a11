#include "harness/studies/sweep.hpp"

#include "harness/base/exit_status.hpp"
#include "harness/base/signals.hpp"
#include "harness/studies/sweep_plan.hpp"
#include "results/scoring/score_json.hpp"

namespace locogym {
namespace {

// Of the first `count` settings.
std::vector<results::Standing> rank_settings(results::Store& store, const Sweep& sweep,
                                             std::span<const Answer> answers, size_t count) {
  std::vector<results::Standing> standings;
  for (const SweepSetting& setting : std::span(sweep.settings).first(count)) {
    const SweepTrial& first = sweep.trials[setting.trials.front()];
    results::Leg leg{"", sweep.target_loss, first.network};
    for (const size_t trial : setting.trials)
      leg.attempts.push_back(answers[trial].as_attempt(sweep.trials[trial].seed));
    standings.push_back(score(store, {setting.name, first.strategy}, {leg}));
  }
  return rank(std::move(standings));
}

// From the settings tried so far. A run is held against the leader's worst seed. None until one has finished.
std::optional<results::Bar> bar_from(results::Store& store, const std::vector<results::Standing>& ranking,
                                     std::optional<double> target_loss) {
  if (ranking.empty() || !ranking.front().is_ranked()) return std::nullopt;
  const results::Standing& leader = ranking.front();
  std::vector<int64_t> finished;
  for (const results::Standing& entry : ranking)
    std::ranges::copy(entry.legs.front().runs, std::back_inserter(finished));
  results::Bar bar{std::max(std::ranges::max(leader.final_losses), target_loss.value_or(-INFINITY)),
                   results::median_losses(store, finished)};
  if (leader.result == results::Result::reached) {
    bar.goal_loss = *target_loss;
    bar.leader_seconds = std::exp(std::ranges::max(leader.log_seconds));
  }
  return bar;
}

// In waves of 4, 4, 8, 16 and so on settings, each held against all the waves before it. So what is given up
// depends neither on how many run at once, nor on how many follow.
std::vector<Answer> run_in_waves(results::Store& store, RunPool& pool, const Sweep& sweep,
                                 std::span<PlannedRun> plans) {
  constexpr size_t kFirstWave = 4;
  pool.expect(plans.size());
  std::vector<Answer> answers;
  for (size_t done = 0; done < sweep.settings.size();) {
    const std::vector<results::Standing> ranking = rank_settings(store, sweep, answers, done);
    const std::optional<results::Bar> bar = bar_from(store, ranking, sweep.target_loss);
    done = std::min(std::max(kFirstWave, 2 * done), sweep.settings.size());
    const size_t end = sweep.settings[done - 1].trials.back() + 1;
    for (size_t trial = answers.size(); bar && trial < end; ++trial) {
      plans[trial].bar = bar;
      if (ranking.front().result == results::Result::reached)
        plans[trial].bar->topology = sweep.trials[trial].topology;
    }
    std::ranges::move(pool.run(plans.subspan(answers.size(), end - answers.size())),
                      std::back_inserter(answers));
  }
  return answers;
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
          {"sim_seconds", timing ? Json(timing->total_seconds) : Json()},
          {"seconds_to_target", timing && timing->crossing ? Json(timing->crossing->seconds) : Json()},
          {"seed", trial.seed}};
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
  std::vector<PlannedRun> plans = plan_sweep(database, request, sweep);
  results::Store store = results::Store::open_or_create(database);
  RunPool pool(store, request.pool);
  std::vector<Answer> answers =
      request.tune && request.stops_early ? run_in_waves(store, pool, sweep, plans) : pool.run(plans);
  RunPool::mark_outdated(plans, answers);

  sweep.entries = rank_settings(store, sweep, answers, sweep.settings.size());
  for (const results::Standing& entry : sweep.entries) {
    const std::vector<results::RunTiming>& timings = entry.legs.front().timings;
    for (const size_t index : sweep.settings[entry.given_place].trials) {
      SweepTrial& trial = sweep.trials[index];
      trial.answer = std::move(answers[index]);
      if (!is_expected(trial.answer.kind)) sweep.exit_status = kFailed;
      if (trial.answer.kind != Answer::Kind::finished || !trial.network) continue;
      trial.timing =
          *std::ranges::find(timings, trial.answer.run["id"].get<int64_t>(), &results::RunTiming::run);
    }
  }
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
