#include "harness/studies/sweep_plan.hpp"

#include <fmt/format.h>

#include "harness/base/messages.hpp"
#include "harness/network/topology.hpp"
#include "harness/studies/suite_input.hpp"
#include "results/scoring/budget.hpp"
#include "results/scoring/pricing.hpp"

namespace locogym {
namespace {

constexpr std::string_view kOfStrategy = "strategy.";

std::string label_of(const std::string& strategy, const SweepPoint& point) {
  std::string label = strategy;
  for (const auto& [key, value] : point) label += fmt::format(" {}={}", key, value);
  return label;
}

}  // namespace

SweepPlanner::SweepPlanner(const std::filesystem::path& database, const SweepRequest& request, Sweep& sweep)
    : request_(request), sweep_(sweep), space_(request.vary) {
  refuse_overtime(request.settings);
  sweep.target_loss = request.target_loss;
  if (!request.suite.empty()) start_from_suite(database);
  base_.update(request.settings);
  for (const SweepPoint& point : first_points()) add(point);
}

void SweepPlanner::start_from_suite(const std::filesystem::path& database) {
  suite_ = open_suite(request_.suite, remembered_suites(database));
  workload_ = workload_named(*suite_, request_.workload, "name one with --workload");
  base_ = workload_.settings;
  base_.erase("overtime");  // each trial has its own, for its network and this sweep's target
  if (results::is_live(base_) && (request_.settings.contains("steps") || space_.varies("steps")) &&
      !request_.settings.contains("duration"))
    base_.erase("duration");
  base_["seed"] = suite_->tuning_seed;
  if (!sweep_.target_loss) sweep_.target_loss = workload_.target_loss;
  if (!request_.settings.contains("steps") && !space_.varies("steps")) {
    sweep_.budget_seconds = workload_.budget_seconds;
  } else if (workload_.budget_seconds) {
    print_message(
        "locogym: the steps are given, so each run takes just those, and the suite's budget does not apply");
  }
}

void SweepPlanner::add(const SweepPoint& point) {
  for (const auto& [key, value] : point) {
    if (request_.settings.contains(key))
      throw UsageError(fmt::format("'{}' is both set and varied; keep one", key));
  }
  Json request = request_at(base_, point);
  const RunConfig config(request);
  request["label"] = label_of(request_.settings.value("label", config.strategy.name), point);
  // A suite's scored seeds are never tuned on, unless the user names them.
  const bool avoids_scored = suite_ && request_.seeds && !request_.settings.contains("seed");
  for (const int64_t seed : seeds_from(config.seed, request_.seeds.value_or(1),
                                       avoids_scored ? suite_->seeds : std::vector<int64_t>())) {
    request["seed"] = seed;
    add_trial(point, request, config);
  }
}

bool SweepPlanner::accepts(const SweepPoint& point) {
  try {
    planner_.plan(request_at(base_, point));
    return true;
  } catch (const UsageError&) {
    return false;
  }
}

std::vector<std::string> SweepPlanner::keys_at_edge(const SweepPoint& point) {
  std::vector<std::string> keys;
  for (size_t axis = 0; axis < point.size(); ++axis) {
    const std::optional<SweepPoint> beyond = space_.past_near_end(point, axis);
    if (beyond && accepts(*beyond)) keys.push_back(point[axis].first);
  }
  return keys;
}

std::vector<SweepPoint> SweepPlanner::first_points() {
  if (space_.varies("seed") && (request_.seeds || request_.tune))
    throw UsageError(
        "with --seeds or --tune the seed cannot be varied; --seeds N runs every point on N of them");
  if (request_.tune) return tuning_points();
  if (request_.vary.empty())
    throw UsageError("a sweep needs something to search: --vary KEY=a,b,c or --tune N");
  if (request_.trials && space_.varies("seed") && request_.vary.size() > 1)
    print_warning(
        "--trials draws a seed for each point, so luck decides between them; --seeds N gives all the same");
  return request_.trials ? space_.sample(*request_.trials, request_.search_seed) : space_.grid();
}

std::vector<SweepPoint> SweepPlanner::tuning_points() {
  space_ = SearchSpace(tuned_axes());
  std::vector<SweepPoint> points = space_.spread(*request_.tune, request_.search_seed);
  if (!request_.has_start()) return points;
  const Settings given = request_.start ? Spec::parse("--start:" + *request_.start).settings : Settings();
  Settings values;
  for (const auto& [key, value] : given) {
    const bool is_whole_key = space_.varies(key) || key.starts_with(kOfStrategy);
    if (!values.emplace(is_whole_key ? key : std::string(kOfStrategy) + key, value).second)
      throw UsageError(fmt::format("--start gives '{}' twice; keep one", key));
  }
  const SweepPoint start = space_.point_with(values, "--start");
  std::erase(points, start);
  points.insert(points.begin(), start);
  points.resize(*request_.tune);
  return points;
}

// What --vary names, and every declared range of an option that is neither set nor varied.
std::vector<std::string> SweepPlanner::tuned_axes() {
  if (space_.varies("strategy"))
    throw UsageError("--tune searches one strategy's ranges; run it once for each --strategy");
  const RunConfig config(base_);
  std::vector<std::string> axes = request_.vary;
  for (const SearchInfo& search : planner_.strategy(config).searches) {
    const std::string key = std::string(kOfStrategy) + search.key;
    // A range for optimizer.lr is of one optimizer, and not for a sweep over several.
    const std::string group = key.substr(0, key.find('.', kOfStrategy.size()));
    if (!search.is_set && !space_.varies(key) && !space_.varies(group) && !space_.varies(group + ".name"))
      axes.push_back(fmt::format("{}={}", key, search.values));
  }
  if (axes.empty()) {
    throw UsageError(
        fmt::format("--tune has nothing to search: '{}' declares no range for an option that is left "
                    "unset. Declare one with options.search() or a SearchRange, or name one with --vary.",
                    config.strategy.name));
  }
  for (const std::string& axis : axes)
    sweep_.ranges.emplace_back(axis.substr(0, axis.find('=')), axis.substr(axis.find('=') + 1));
  return axes;
}

// The flag's network or the suite's, with the suite's step unless it has a compute time of its own.
void SweepPlanner::price(SweepTrial& trial, const std::string& flag) const {
  results::require_scorable(sweep_.target_loss, suite_ || !flag.empty(), "--network or --suite");
  if (!suite_ && flag.empty()) return;
  trial.topology = suite_
                       ? priced_topology(flag.empty() ? suite_->definition["network"] : Json(flag), workload_)
                       : topology_of(flag);
  trial.network = network_from(trial.topology, flag.empty() ? suite_->network.name : flag);
}

void SweepPlanner::add_trial(const SweepPoint& point, Json request, const RunConfig& config) {
  SweepTrial trial{point, 0, request["seed"], config.strategy.text(), {}, {}};
  price(trial, config.network);
  if (suite_ && config.live) request["topology"] = trial.topology;
  if (sweep_.budget_seconds)
    request["overtime"] =
        results::Overtime::setting(*sweep_.target_loss, *sweep_.budget_seconds, trial.topology);
  PlannedRun& plan = plans_.emplace_back(planner_.plan(request));
  if (request_.seeds) plan.title += fmt::format(", seed {}", request["seed"].dump());
  if (trial.network) results::require_fit(*trial.network, plan.workload);
  const auto [twin, is_new] = titles_.emplace(plan.identity.key() + config.network, plan.title);
  if (!is_new) {
    throw UsageError(fmt::format("'{}' and '{}' would give the same result; vary only what changes it",
                                 twin->second, plan.title));
  }

  SweepPoint unseeded = point;
  std::erase_if(unseeded, [](const auto& value) { return value.first == "seed"; });
  trial.setting = setting_places_.emplace(unseeded, sweep_.settings.size()).first->second;
  if (trial.setting == sweep_.settings.size())
    sweep_.settings.push_back(
        {unseeded, label_of(request_.settings.value("label", config.strategy.name), unseeded)});
  sweep_.settings[trial.setting].trials.push_back(sweep_.trials.size());
  sweep_.trials.push_back(std::move(trial));
}

}  // namespace locogym
