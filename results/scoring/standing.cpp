#include "results/scoring/standing.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <ranges>

#include "results/scoring/budget.hpp"

namespace locogym::results {
namespace {

// What one finished run gives. NaN for what it does not.
struct RunScore {
  double seconds_to_target = NAN;
  double bytes_to_target = NAN;
  double final_loss = NAN;
  double ranking_loss = NAN;  // at the budget, or else the final loss
  double bytes = NAN;
  double samples_per_second = NAN;
  double sim_seconds = NAN;
  double goodput = NAN;
  double strategy_cpu_seconds = 0;
  double model_cpu_seconds = 0;
  bool is_off_device = false;
  std::vector<double> seconds_by_bandwidth{};
  bool is_silent = true;
  Result result = Result::reached;  // the best, so it lowers no entry's
  std::string reason{};
};

// By leg, then by seed.
using Scores = std::span<const std::vector<RunScore>>;

// A crossing after the budget is none: beside it, runs that ended at the budget would rank unfairly.
void hold_to_target(const StoredRun& run, const Leg& leg, RunTiming& timing, RunScore& score) {
  const double target = *leg.target_loss;
  if (!leg.budget_seconds) {
    if (timing.crossing) return;
    score.result = Result::missed;
    score.reason = fmt::format("did not reach {}", target);
    return;
  }
  const double budget = *leg.budget_seconds;
  const Verdict verdict = verdict_on(timing, budget);
  score.ranking_loss = std::max(target, loss_within(run, timing, budget));
  if (verdict == Verdict::reached) return;
  if (verdict == Verdict::out_of_time) {
    score.result = Result::missed;
    score.reason = fmt::format("did not reach {} within {:g} s", target, budget);
    if (timing.crossing) score.reason += fmt::format(", but after {:.4g} s", timing.crossing->seconds);
  } else {
    score.result = Result::undecided;
    score.reason = fmt::format("stopped too early to tell, after {:.4g} s of the {:g} s allowed",
                               timing.total_seconds, budget);
    if (timing.crossing) score.reason += fmt::format("; it needs at most {:.4g} s", timing.crossing->seconds);
  }
  timing.crossing.reset();
}

// A live run pays for the copies to returning nodes whatever its strategy. They are sends without a receive.
bool is_silent(Store& store, const StoredRun& run) {
  if (run.row()["wire_bytes"] == 0) return true;
  const auto is_send = [](const Json& traffic) { return traffic["operation"] == "send"; };
  return run.own_network() && std::ranges::all_of(store.traffic_by_operation(run.row()["id"]), is_send);
}

RunScore score_run(Store& store, int64_t id, const Leg& leg, const ScoringRules& rules,
                   LegStanding& standing) {
  const StoredRun run(store, id);
  const Json row = store.without_overtime(run.row());
  RunScore score{.final_loss = row["val_loss"],
                 .ranking_loss = row["val_loss"],
                 .bytes = row["wire_bytes"].get<double>() + row["merge_bytes"].get<double>(),
                 .goodput = row.value("goodput", double{NAN}),
                 .is_silent = is_silent(store, run)};
  if (!row["step_ms"].is_null())
    score.samples_per_second =
        1000 * row["nodes"].get<double>() * row["batch"].get<double>() / row["step_ms"].get<double>();
  // CPU times are the same on any network.
  const Timeline timeline = run.timeline(
      leg.network.value_or(run.own_network().value_or(Network{.link = {.bytes_per_second = 1e9}})));
  // A CPU's time over a GPU's says nothing of a strategy.
  score.is_off_device = run.row()["environment"].value("strategy_off_device", false);
  if (!score.is_off_device) {
    score.strategy_cpu_seconds = timeline.strategy_cpu_seconds;
    score.model_cpu_seconds = timeline.model_cpu_seconds;
  }
  standing.runs.push_back(row["id"]);
  if (!leg.network) return score;

  RunTiming& timing = standing.timings.emplace_back(run.timing(timeline, *leg.network, leg.target_loss));
  score.sim_seconds = timing.planned_seconds;
  for (size_t i = 0; timing.crossing && !timing.is_live && i < rules.bandwidths.size(); ++i) {
    const Network scaled = leg.network->at_bandwidth(rules.bandwidths[i]);
    score.seconds_by_bandwidth.push_back(
        run.crossing(*leg.target_loss, run.timeline(scaled), scaled).value().seconds);
  }
  if (leg.target_loss) hold_to_target(run, leg, timing, score);
  if (!timing.crossing) return score;
  score.seconds_to_target = timing.crossing->seconds;
  score.bytes_to_target = timing.crossing->bytes;
  return score;
}

// For each seed, the geometric mean over the legs; NaN if one lacks the figure.
std::vector<double> by_seed(Scores scores, double RunScore::* figure) {
  std::vector<double> result;
  for (size_t seed = 0; seed < scores.front().size(); ++seed) {
    std::vector<double> values;
    for (const std::vector<RunScore>& leg : scores) values.push_back(leg[seed].*figure);
    result.push_back(std::ranges::any_of(values, [](double value) { return std::isnan(value); })
                         ? NAN
                         : geometric_mean(values));
  }
  return result;
}

std::optional<double> strategy_cost_of(Scores scores) {
  std::optional<double> largest;
  for (const std::vector<RunScore>& leg : scores) {
    double strategy = 0;
    double model = 0;
    for (const RunScore& run : leg) {
      strategy += run.strategy_cpu_seconds;
      model += run.model_cpu_seconds;
    }
    if (model > 0) largest = std::max(largest.value_or(0), strategy / model);
  }
  return largest;
}

Figures pooled(Scores scores, const Standing& standing) {
  const auto estimate = [&](double RunScore::* figure, Estimate (*over_seeds)(std::span<const double>)) {
    const std::vector<double> samples = by_seed(scores, figure);
    const bool is_whole = std::ranges::none_of(samples, [](double sample) { return std::isnan(sample); });
    return is_whole && standing.result != Result::failed ? std::optional(over_seeds(samples)) : std::nullopt;
  };
  return {.seconds_to_target = estimate(&RunScore::seconds_to_target, estimate_geometric_mean),
          .final_loss = estimate(&RunScore::final_loss, estimate_mean),
          .bytes = estimate(&RunScore::bytes, estimate_mean),
          .bytes_to_target = estimate(&RunScore::bytes_to_target, estimate_mean),
          .samples_per_second = estimate(&RunScore::samples_per_second, estimate_mean),
          .sim_seconds = estimate(&RunScore::sim_seconds, estimate_mean),
          .goodput = estimate(&RunScore::goodput, estimate_mean),
          .loss_at_budget = standing.has_budget && standing.result == Result::missed
                                ? estimate(&RunScore::ranking_loss, estimate_mean)
                                : std::nullopt,
          .strategy_cost = strategy_cost_of(scores),
          .strategy_off_device = std::ranges::any_of(scores | std::views::join, &RunScore::is_off_device)};
}

// Empty unless every run has them.
std::vector<double> pooled_by_bandwidth(Scores scores, size_t bandwidths) {
  std::vector<double> means;
  for (size_t i = 0; i < bandwidths; ++i) {
    std::vector<double> seconds;
    for (const std::vector<RunScore>& leg : scores) {
      for (const RunScore& run : leg) {
        if (run.seconds_by_bandwidth.empty()) return {};
        seconds.push_back(run.seconds_by_bandwidth[i]);
      }
    }
    means.push_back(geometric_mean(seconds));
  }
  return means;
}

void lower_to(Standing& standing, Result result, std::string reason) {
  if (result <= standing.result) return;
  standing.result = result;
  standing.reason = std::move(reason);
}

std::vector<RunScore> score_leg(Store& store, const Leg& leg, const ScoringRules& rules, Standing& standing) {
  LegStanding& own = standing.legs.emplace_back(LegStanding{leg.name, {}, {}, {}});
  std::vector<RunScore> scores;
  for (const Attempt& attempt : leg.attempts) {
    const std::string place =
        fmt::format("{}{}seed {}", leg.name, leg.name.empty() ? "" : ", ", attempt.seed);
    const RunScore& run = scores.emplace_back(
        attempt.finished_run ? score_run(store, *attempt.finished_run, leg, rules, own)
                             : RunScore{.result = attempt.shortfall, .reason = attempt.reason});
    lower_to(standing, run.result, fmt::format("{}: {}", place, run.reason));
    standing.is_silent = standing.is_silent && run.is_silent;
  }
  standing.has_budget = standing.has_budget || leg.budget_seconds;
  return scores;
}

}  // namespace

Standing score(Store& store, Entrant entrant, const std::vector<Leg>& legs, const ScoringRules& rules) {
  const bool has_target = legs.front().target_loss.has_value();
  Standing standing{std::move(entrant), has_target ? Result::reached : Result::finished};
  std::vector<std::vector<RunScore>> scores;
  scores.reserve(legs.size());
  for (const Leg& leg : legs) scores.push_back(score_leg(store, leg, rules, standing));
  if (const auto cost = strategy_cost_of(scores); rules.max_strategy_cost && cost > rules.max_strategy_cost) {
    lower_to(standing, Result::failed,
             fmt::format("its own CPU time is {:.3g} times the model's; the suite allows {}", *cost,
                         *rules.max_strategy_cost));
  }
  standing.figures = pooled(scores, standing);
  for (size_t leg = 0; leg < legs.size(); ++leg)
    standing.legs[leg].figures = pooled(Scores(scores).subspan(leg, 1), standing);

  for (const Attempt& attempt : legs.front().attempts) standing.seeds.push_back(attempt.seed);
  standing.losses = by_seed(scores, &RunScore::ranking_loss);
  for (const double seconds : by_seed(scores, &RunScore::seconds_to_target)) {
    // A target that the untrained model meets takes no time at all.
    if (!std::isnan(seconds))
      standing.log_seconds.push_back(std::log(std::max(seconds, std::numeric_limits<double>::min())));
  }
  if (has_target) standing.seeds_reached = standing.log_seconds.size();
  if (standing.is_ranked())
    standing.seconds_by_bandwidth = pooled_by_bandwidth(scores, rules.bandwidths.size());
  return standing;
}

}  // namespace locogym::results
