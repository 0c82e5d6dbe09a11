#include "results/scoring/standing.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "results/scoring/statistics.hpp"

namespace locogym::results {
namespace {

constexpr auto kSecondsToTarget = [](const auto& scored) -> double {
  return scored.crossing ? scored.crossing->seconds : NAN;
};
constexpr auto kBytesToTarget = [](const auto& scored) -> double {
  return scored.crossing ? scored.crossing->bytes : NAN;
};
constexpr auto kFinalLoss = [](const auto& scored) -> double { return scored.run.row()["val_loss"]; };
constexpr auto kTotalBytes = [](const auto& scored) -> double {
  const Json& row = scored.run.row();
  return row["wire_bytes"].get<double>() + row["merge_bytes"].get<double>();
};
constexpr auto kSamplesPerSecond = [](const auto& scored) -> double {
  const Json& row = scored.run.row();
  if (row["step_ms"].is_null()) return NAN;
  return 1000 * row["nodes"].get<double>() * row["batch"].get<double>() / row["step_ms"].get<double>();
};

// A strategy writes its own error messages, so on a board with a secret it could publish its seed in one.
std::string cause_of(const Trial& trial, const Json& run, bool may_quote) {
  if (!trial.run) return may_quote ? trial.refusal : "it did not start; `locogym evaluate` says why";
  const std::string status = run["status"];
  if (!may_quote) return fmt::format("{}; `locogym show {}` says why", status, *trial.run);
  return fmt::format("{}: {}", status, run["message"].is_string() ? run["message"].get<std::string>() : "");
}

}  // namespace

Standing::Standing(Store& store, const Suite& suite, const Network& network, Entry entry)
    : suite_(&suite), entry_(std::move(entry)) {
  for (const SuiteWorkload& workload : suite.workloads)
    add_workload(store, workload, workload.priced_on(network));
  const double cost = strategy_cost(runs_);
  if (suite.max_strategy_cost && cost > *suite.max_strategy_cost) {
    lower_to(Result::failed, fmt::format("its own CPU time is {:.3g} times the model's; the suite allows {}",
                                         cost, *suite.max_strategy_cost));
  }
}

void Standing::add_workload(Store& store, const SuiteWorkload& workload, const Network& network) {
  Trials trials(store);
  const std::optional<Contest> contest = trials.current_contest(*suite_, workload);
  std::vector<Scored>& finished = runs_.emplace_back();
  for (const int64_t seed : suite_->seeds) {
    const std::string place = fmt::format("{}, seed {}", workload.name, seed);
    const std::optional<Trial> trial = contest ? trials.find(*contest, entry_, seed) : std::nullopt;
    if (!trial) {
      lower_to(Result::incomplete, place + ": not evaluated");
      continue;
    }
    const Json row = trial->run ? store.run(*trial->run) : Json();
    if (row.is_null() || row["status"] != "finished") {
      lower_to(Result::failed, fmt::format("{}: {}", place, cause_of(*trial, row, trials.secret().empty())));
      continue;
    }
    StoredRun run(store, *trial->run);
    Timeline timeline = run.timeline(network);
    const std::optional<Crossing> crossing = run.crossing(workload.target_loss, timeline, network);
    if (!crossing) lower_to(Result::missed, fmt::format("{}: did not reach {}", place, workload.target_loss));
    finished.push_back({std::move(run), std::move(timeline), crossing});
  }
}

void Standing::lower_to(Result result, std::string reason) {
  if (result <= result_) return;
  result_ = result;
  reason_ = std::move(reason);
}

double Standing::strategy_cost(Workloads workloads) {
  double largest = NAN;
  for (const std::vector<Scored>& runs : workloads) {
    double strategy = 0;
    double model = 0;
    for (const Scored& scored : runs) {
      strategy += scored.timeline.strategy_cpu_seconds;
      model += scored.timeline.model_cpu_seconds;
    }
    if (model > 0) largest = std::fmax(largest, strategy / model);
  }
  return largest;
}

std::vector<double> Standing::by_seed(Workloads workloads, Figure figure) const {
  std::vector<double> result;
  for (size_t seed = 0; seed < suite_->seeds.size(); ++seed) {
    std::vector<double> values;
    for (const std::vector<Scored>& runs : workloads) {
      if (runs.size() < suite_->seeds.size() || std::isnan(figure(runs[seed]))) return {};
      values.push_back(figure(runs[seed]));
    }
    result.push_back(geometric_mean(values));
  }
  return result;
}

std::vector<double> Standing::score_by_seed() const {
  if (result_ != Result::reached) return by_seed(runs_, kFinalLoss);
  std::vector<double> scores = by_seed(runs_, kSecondsToTarget);
  // A target that the untrained model meets takes no time at all.
  for (double& score : scores) score = std::log(std::max(score, std::numeric_limits<double>::min()));
  return scores;
}

double Standing::seconds_to_target(const Network& network) const {
  std::vector<double> seconds;
  for (size_t index = 0; index < runs_.size(); ++index) {
    const SuiteWorkload& workload = suite_->workloads[index];
    const Network priced = workload.priced_on(network);
    for (const Scored& scored : runs_[index]) {
      seconds.push_back(
          scored.run.crossing(workload.target_loss, scored.run.timeline(priced), priced).value().seconds);
    }
  }
  return geometric_mean(seconds);
}

Json Standing::figures(Workloads workloads) const {
  const auto estimate = [&](Figure figure, Estimate (*over_seeds)(std::span<const double>)) {
    const std::vector<double> samples = by_seed(workloads, figure);
    return samples.empty() || result_ == Result::failed ? Json() : over_seeds(samples).json();
  };
  const double cost = strategy_cost(workloads);
  return {{"seconds_to_target", estimate(kSecondsToTarget, estimate_geometric_mean)},
          {"final_loss", estimate(kFinalLoss, estimate_mean)},
          {"bytes", estimate(kTotalBytes, estimate_mean)},
          {"bytes_to_target", estimate(kBytesToTarget, estimate_mean)},
          {"samples_per_second", estimate(kSamplesPerSecond, estimate_mean)},
          {"strategy_cost", std::isnan(cost) ? Json() : Json(cost)}};
}

Json Standing::json(bool with_timings) const {
  const bool is_baseline = entry_.is_baseline();
  Json line{{"rank", nullptr},
            {"name", entry_.name},
            {"kind", is_baseline ? "baseline" : "submission"},
            {"author", is_baseline ? Json() : entry_.submission["author"]},
            {"versions", is_baseline ? Json() : entry_.submission["version"]},
            {"definition", entry_.definition},
            {"status", std::array{"reached", "missed", "missed", "failed"}[static_cast<size_t>(result_)]},
            {"reason", reason_.empty() ? Json() : Json(reason_)}};
  line.update(figures(runs_));
  line.update({{"pareto", false}, {"tied_with_next", false}, {"workloads", Json::array()}});
  for (size_t index = 0; index < runs_.size(); ++index) {
    Json part{{"name", suite_->workloads[index].name}, {"runs", Json::array()}};
    part.update(figures(Workloads(runs_).subspan(index, 1)));
    for (const Scored& scored : runs_[index]) {
      part["runs"].push_back(scored.run.row()["id"]);
      if (with_timings) part["timings"].push_back(scored.run.timing(scored.timeline));
    }
    line["workloads"].push_back(std::move(part));
  }
  return line;
}

}  // namespace locogym::results
