#include "harness/studies/compare.hpp"

#include <fmt/format.h>

#include "harness/base/exit_status.hpp"
#include "results/scoring/score_json.hpp"

namespace locogym {

Comparison compare(const std::filesystem::path& database, const CompareRequest& request) {
  refuse_overtime(request.settings);
  const RunConfig shared(request.settings);
  Comparison comparison{results::Pricing(shared.network, request.target_loss),
                        seeds_from(shared.seed, request.seeds.value_or(1))};
  const std::vector<std::string>& names = request.names.empty() ? request.strategies : request.names;
  if (names.size() != request.strategies.size()) {
    throw UsageError(fmt::format("{} strategies have {} names; give --name once for each, or not at all",
                                 request.strategies.size(), names.size()));
  }
  Planner planner;
  std::vector<PlannedRun> plans;
  for (size_t place = 0; place < names.size(); ++place) {
    for (const int64_t seed : comparison.seeds) {
      Json settings = request.settings;
      settings.update({{"strategy", request.strategies[place]}, {"label", names[place]}, {"seed", seed}});
      PlannedRun& plan = plans.emplace_back(planner.plan(settings));
      if (request.seeds) plan.title = fmt::format("{}, seed {}", names[place], seed);
      comparison.pricing.require_fit(plan.workload);
    }
  }

  results::Store store = results::Store::open_or_create(database);
  std::vector<Answer> answers = RunPool(store, request.pool, /*shows_progress=*/true).run(plans);
  RunPool::mark_outdated(plans, answers);

  auto answer = answers.begin();
  for (size_t place = 0; place < names.size(); ++place) {
    results::Leg leg{"", request.target_loss, comparison.pricing.network()};
    for (const int64_t seed : comparison.seeds) {
      leg.attempts.push_back(answer->as_attempt(seed));
      if (answer->kind != Answer::Kind::finished)
        comparison.exit_status = std::max(comparison.exit_status, answer->is_bad_input ? kBadInput : kFailed);
      if (!answer->run.is_null()) {
        Json& run = comparison.runs.emplace_back(comparison.pricing.run(store, answer->run["id"]));
        run["label"] = names[place];
        if (answer->kind == Answer::Kind::outdated)
          run.update({{"status", "outdated"}, {"message", "it " + answer->cause}});
      }
      ++answer;
    }
    comparison.entries.push_back(score(store, {names[place], request.strategies[place]}, {leg}));
  }
  comparison.entries = rank(std::move(comparison.entries));
  for (auto better = comparison.entries.begin(); better != comparison.entries.end(); ++better) {
    for (auto worse = better + 1; worse != comparison.entries.end(); ++worse) {
      if (const auto pairing = pair_up(*better, *worse)) comparison.pairs.push_back(*pairing);
    }
  }
  return comparison;
}

Json json_of(const Comparison& comparison, results::BoardDetail detail) {
  const std::optional<Network>& network = comparison.pricing.network();
  Json whole{{"network", network ? Json(network->name) : Json()},
             {"seeds", comparison.seeds.size()},
             {"target_loss", json_or_null(comparison.pricing.target_loss())},
             {"entries", Json::array()},
             {"pairs", Json::array()}};
  for (const results::Standing& entry : comparison.entries)
    whole["entries"].push_back(json_of(entry, detail));
  for (const results::Pairing& pairing : comparison.pairs) whole["pairs"].push_back(json_of(pairing));
  if (detail == results::BoardDetail::scores) whole["runs"] = comparison.runs;
  return whole;
}

}  // namespace locogym
