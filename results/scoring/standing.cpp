#include "results/scoring/standing.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace locogym::results {
namespace {

// What one finished run gives. NaN for what it does not.
struct RunScore {
  double seconds_to_target = NAN;
  double bytes_to_target = NAN;
  double final_loss = NAN;
  double bytes = NAN;
  double samples_per_second = NAN;
  double sim_seconds = NAN;
  double strategy_cpu_seconds = 0;
  double model_cpu_seconds = 0;
  std::vector<double> seconds_by_bandwidth{};
};

// By leg, then by seed.
using Scores = std::span<const std::vector<RunScore>>;

// `network` with every link at one bandwidth. Latencies and slow nodes stay.
Network at_bandwidth(Network network, double bytes_per_second) {
  network.link.bytes_per_second = bytes_per_second;
  for (auto& [regions, link] : network.region_links) link.bytes_per_second = bytes_per_second;
  for (auto& [node, site] : network.sites) site.uplink.reset();
  return network;
}

RunScore score_run(const StoredRun& run, const Leg& leg, const ScoringRules& rules, LegStanding& standing) {
  const Json& row = run.row();
  RunScore score{.final_loss = row["val_loss"],
                 .bytes = row["wire_bytes"].get<double>() + row["merge_bytes"].get<double>()};
  if (!row["step_ms"].is_null())
    score.samples_per_second =
        1000 * row["nodes"].get<double>() * row["batch"].get<double>() / row["step_ms"].get<double>();
  // CPU times are the same on any network.
  const Timeline timeline = run.timeline(leg.network.value_or(Network{.link = {.bytes_per_second = 1e9}}));
  score.strategy_cpu_seconds = timeline.strategy_cpu_seconds;
  score.model_cpu_seconds = timeline.model_cpu_seconds;
  standing.runs.push_back(row["id"]);
  if (!leg.network) return score;

  const RunTiming& timing =
      standing.timings.emplace_back(run.timing(timeline, *leg.network, leg.target_loss));
  score.sim_seconds = timing.total_seconds;
  if (!timing.crossing) return score;
  score.seconds_to_target = timing.crossing->seconds;
  score.bytes_to_target = timing.crossing->bytes;
  for (const double bandwidth : rules.bandwidths) {
    const Network scaled = at_bandwidth(*leg.network, bandwidth);
    score.seconds_by_bandwidth.push_back(
        run.crossing(*leg.target_loss, run.timeline(scaled), scaled).value().seconds);
  }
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

Figures pooled(Scores scores, Result result) {
  const auto estimate = [&](double RunScore::* figure, Estimate (*over_seeds)(std::span<const double>)) {
    const std::vector<double> samples = by_seed(scores, figure);
    const bool is_whole = std::ranges::none_of(samples, [](double sample) { return std::isnan(sample); });
    return is_whole && result != Result::failed ? std::optional(over_seeds(samples)) : std::nullopt;
  };
  return {.seconds_to_target = estimate(&RunScore::seconds_to_target, estimate_geometric_mean),
          .final_loss = estimate(&RunScore::final_loss, estimate_mean),
          .bytes = estimate(&RunScore::bytes, estimate_mean),
          .bytes_to_target = estimate(&RunScore::bytes_to_target, estimate_mean),
          .samples_per_second = estimate(&RunScore::samples_per_second, estimate_mean),
          .sim_seconds = estimate(&RunScore::sim_seconds, estimate_mean),
          .strategy_cost = strategy_cost_of(scores)};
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
    scores.push_back(attempt.finished_run
                         ? score_run(StoredRun(store, *attempt.finished_run), leg, rules, own)
                         : RunScore());
    if (!attempt.finished_run) {
      lower_to(standing, attempt.shortfall, fmt::format("{}: {}", place, attempt.reason));
    } else if (leg.target_loss && std::isnan(scores.back().seconds_to_target)) {
      lower_to(standing, Result::missed, fmt::format("{}: did not reach {}", place, *leg.target_loss));
    }
  }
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
  standing.figures = pooled(scores, standing.result);
  for (size_t leg = 0; leg < legs.size(); ++leg)
    standing.legs[leg].figures = pooled(Scores(scores).subspan(leg, 1), standing.result);

  for (const Attempt& attempt : legs.front().attempts) standing.seeds.push_back(attempt.seed);
  standing.final_losses = by_seed(scores, &RunScore::final_loss);
  for (const double seconds : by_seed(scores, &RunScore::seconds_to_target)) {
    // A target that the untrained model meets takes no time at all.
    if (!std::isnan(seconds))
      standing.log_seconds.push_back(std::log(std::max(seconds, std::numeric_limits<double>::min())));
  }
  if (has_target) standing.seeds_reached = standing.log_seconds.size();
  for (size_t i = 0; standing.result == Result::reached && i < rules.bandwidths.size(); ++i) {
    std::vector<double> seconds;
    for (const std::vector<RunScore>& leg : scores) {
      for (const RunScore& run : leg) seconds.push_back(run.seconds_by_bandwidth[i]);
    }
    standing.seconds_by_bandwidth.push_back(geometric_mean(seconds));
  }
  return standing;
}

}  // namespace locogym::results
