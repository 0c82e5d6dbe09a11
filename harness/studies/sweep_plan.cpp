#include "harness/studies/sweep_plan.hpp"

#include <fmt/format.h>

#include "harness/base/messages.hpp"
#include "harness/network/topology.hpp"
#include "harness/studies/suite_input.hpp"
#include "results/scoring/pricing.hpp"

namespace locogym {
namespace {

std::string label_of(const std::string& strategy, const SweepPoint& point) {
  std::string label = strategy;
  for (const auto& [key, value] : point) label += fmt::format(" {}={}", key, value);
  return label;
}

class SweepPlanner {
 public:
  SweepPlanner(const std::filesystem::path& database, const SweepRequest& request, Sweep& sweep)
      : request_(request), sweep_(sweep) {
    sweep.target_loss = request.target_loss;
    if (!request.suite.empty()) {
      suite_ = open_suite(request.suite, remembered_suites(database));
      const results::SuiteWorkload& workload =
          workload_named(*suite_, request.workload, "name one with --workload");
      base_ = workload.settings;
      base_["seed"] = suite_->tuning_seed;
      step_seconds_ = workload.step_seconds;
      if (!sweep.target_loss) sweep.target_loss = workload.target_loss;
    }
    base_.update(request.settings);
  }

  std::vector<PlannedRun> plan() {
    for (const SweepPoint& point : points()) {
      for (const auto& [key, value] : point) {
        if (request_.settings.contains(key))
          throw UsageError(fmt::format("'{}' is both set and varied; keep one", key));
      }
      Json request = request_at(base_, point);
      const RunConfig config(request);
      request["label"] = label_of(config.strategy.name, point);
      // A suite's scored seeds are never tuned on, unless the user names them.
      const bool avoids_scored = suite_ && request_.seeds && !request_.settings.contains("seed");
      for (const int64_t seed : seeds_from(config.seed, request_.seeds.value_or(1),
                                           avoids_scored ? suite_->seeds : std::vector<int64_t>())) {
        request["seed"] = seed;
        add_trial(point, request, config);
      }
    }
    return std::move(plans_);
  }

 private:
  std::vector<SweepPoint> points() {
    const SearchSpace given(request_.vary);
    if (given.varies("seed") && (request_.seeds || request_.tune))
      throw UsageError(
          "with --seeds or --tune the seed cannot be varied; --seeds N runs every point on N of them");
    if (request_.tune) return SearchSpace(tuned_axes(given)).spread(*request_.tune, request_.search_seed);
    if (request_.vary.empty())
      throw UsageError("a sweep needs something to search: --vary KEY=a,b,c or --tune N");
    if (request_.trials && given.varies("seed") && request_.vary.size() > 1)
      print_warning(
          "--trials draws a seed for each point, so luck decides between them; --seeds N gives all the same");
    return request_.trials ? given.sample(*request_.trials, request_.search_seed) : given.grid();
  }

  // What --vary names, and every declared range of an option that is neither set nor varied.
  std::vector<std::string> tuned_axes(const SearchSpace& given) {
    if (given.varies("strategy"))
      throw UsageError("--tune searches one strategy's ranges; run it once for each --strategy");
    const RunConfig config(base_);
    std::vector<std::string> axes = request_.vary;
    for (const SearchInfo& search : planner_.strategy(config.strategy, config.sandbox).searches) {
      const std::string key = "strategy." + search.key;
      if (!search.is_set && !given.varies(key)) axes.push_back(fmt::format("{}={}", key, search.values));
    }
    if (axes.empty()) {
      throw UsageError(
          fmt::format("--tune has nothing to search: '{}' declares no range for an option that is left "
                      "unset. Declare one with "
                      "options.search(), or name one with --vary.",
                      config.strategy.name));
    }
    for (const std::string& axis : axes)
      sweep_.ranges.emplace_back(axis.substr(0, axis.find('=')), axis.substr(axis.find('=') + 1));
    return axes;
  }

  // The flag's network or the suite's, with the suite's step unless it has a compute time of its own.
  void price(SweepTrial& trial, const std::string& flag) const {
    results::require_scorable(sweep_.target_loss, suite_ || !flag.empty(), "--network or --suite");
    if (!suite_ && flag.empty()) return;
    const Json named = flag.empty() ? suite_->definition["network"] : Json(flag);
    trial.topology = named.is_string() ? topology_of(named) : named;
    if (suite_ && trial.topology.is_object() && !trial.topology.contains("step") &&
        !trial.topology.contains("tflops"))
      trial.topology["step"] = fmt::format("{}s", step_seconds_);
    trial.network = network_from(trial.topology, flag.empty() ? suite_->network.name : flag);
  }

  void add_trial(const SweepPoint& point, const Json& request, const RunConfig& config) {
    PlannedRun& plan = plans_.emplace_back(planner_.plan(request));
    if (request_.seeds) plan.title += fmt::format(", seed {}", request["seed"].dump());
    SweepTrial trial{point, 0, request["seed"], config.strategy.text(), {}, {}};
    price(trial, config.network);
    if (trial.network)
      static_cast<void>(
          trial.network->fixed_step(config.nodes, plan.workload.environment.value("step_flops", 0.0)));
    const auto [twin, is_new] = titles_.emplace(plan.identity.key() + config.network, plan.title);
    if (!is_new) {
      throw UsageError(fmt::format("'{}' and '{}' would give the same result; vary only what changes it",
                                   twin->second, plan.title));
    }

    SweepPoint unseeded = point;
    std::erase_if(unseeded, [](const auto& value) { return value.first == "seed"; });
    trial.setting = setting_places_.emplace(unseeded, sweep_.settings.size()).first->second;
    if (trial.setting == sweep_.settings.size())
      sweep_.settings.push_back({unseeded, label_of(config.strategy.name, unseeded)});
    sweep_.settings[trial.setting].trials.push_back(sweep_.trials.size());
    sweep_.trials.push_back(std::move(trial));
  }

  const SweepRequest& request_;
  Sweep& sweep_;
  std::optional<results::Suite> suite_;
  double step_seconds_ = 0;
  Json base_ = Json::object();
  Planner planner_;
  std::vector<PlannedRun> plans_;
  std::map<std::string, std::string> titles_;  // by what decides the result
  std::map<SweepPoint, size_t> setting_places_;
};

}  // namespace

std::vector<PlannedRun> plan_sweep(const std::filesystem::path& database, const SweepRequest& request,
                                   Sweep& sweep) {
  return SweepPlanner(database, request, sweep).plan();
}

}  // namespace locogym
