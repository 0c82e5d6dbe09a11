#include "results/scoring/leaderboard.hpp"

#include <algorithm>
#include <cmath>

#include "results/scoring/standing.hpp"
#include "results/scoring/statistics.hpp"

namespace locogym::results {
namespace {

std::vector<Standing> standings_in_order(Store& store, const Suite& suite, const Network& network) {
  using Place = std::tuple<Standing::Result, double, std::string>;
  std::multimap<Place, Standing> by_place;
  for (const Entry& entry : entries_of(store, suite)) {
    Standing standing(store, suite, network, entry);
    Place place{standing.result(), standing.is_ranked() ? estimate_mean(standing.score_by_seed()).mean : 0,
                entry.name};
    by_place.emplace(std::move(place), std::move(standing));
  }
  std::vector<Standing> standings;
  standings.reserve(by_place.size());
  for (auto& [place, standing] : by_place) standings.push_back(std::move(standing));
  return standings;
}

void mark_pareto_front(Json& entries) {
  const auto point_of = [](const Json& entry) {
    return std::pair(entry["final_loss"]["mean"].get<double>(), entry["bytes"]["mean"].get<double>());
  };
  for (Json& entry : entries) {
    if (entry["rank"].is_null()) continue;
    const std::pair own = point_of(entry);
    entry["pareto"] = std::ranges::none_of(entries, [&](const Json& rival) {
      if (rival["rank"].is_null()) return false;
      const std::pair other = point_of(rival);
      return other.first <= own.first && other.second <= own.second && other != own;
    });
  }
}

// `network` with every link at one bandwidth. Latencies and slow nodes stay.
Network at_bandwidth(Network network, double bytes_per_second) {
  network.link.bytes_per_second = bytes_per_second;
  for (auto& [regions, link] : network.region_links) link.bytes_per_second = bytes_per_second;
  for (auto& [node, site] : network.sites) site.uplink.reset();
  return network;
}

// From 100 kbit/s to 100 Gbit/s. `seconds` is by entry, for those that reached the target, which come first.
Json bandwidth_scan(std::span<const Standing> standings, const Network& network) {
  constexpr int kStepsADecade = 4;
  Json scan = Json::array();
  for (int step = 5 * kStepsADecade; step <= 11 * kStepsADecade; ++step) {
    const double bits_per_second = std::pow(10.0, static_cast<double>(step) / kStepsADecade);
    const Network scaled = at_bandwidth(network, bits_per_second / 8);
    std::vector<double> seconds;
    for (const Standing& standing : standings) {
      if (standing.result() == Standing::Result::reached)
        seconds.push_back(standing.seconds_to_target(scaled));
    }
    if (seconds.empty()) break;
    scan.push_back({{"bits_per_second", bits_per_second},
                    {"seconds", seconds},
                    {"winner", std::ranges::min_element(seconds) - seconds.begin()}});
  }
  return scan;
}

Json describe_workloads(Trials& trials, const Suite& suite, const Network& network) {
  Json workloads = Json::array();
  for (const SuiteWorkload& workload : suite.workloads) {
    const std::optional<Contest> contest = trials.current_contest(suite, workload);
    const std::optional<double> step = workload.priced_on(network).step_seconds;
    // Under a secret the hash is that of the permuted data.
    const bool shows_hash = contest && trials.secret().empty();
    workloads.push_back({{"name", workload.name},
                         {"settings", workload.settings},
                         {"step_seconds", step ? Json(*step) : Json()},
                         {"target_loss", workload.target_loss},
                         {"target_measured", workload.target_is_measured},
                         {"data_hash", shows_hash ? Json(contest->data_hash) : Json()}});
  }
  return workloads;
}

}  // namespace

Json leaderboard(Store& store, const Suite& suite, const Network& network, BoardDetail detail) {
  const std::vector<Standing> standings = standings_in_order(store, suite, network);
  Json entries = Json::array();
  for (size_t place = 0; place < standings.size(); ++place) {
    const Standing& standing = standings[place];
    Json line = standing.json(/*with_timings=*/detail == BoardDetail::figures);
    if (standing.is_ranked()) {
      line["rank"] = place + 1;
      line["tied_with_next"] =
          place + 1 < standings.size() && standings[place + 1].result() == standing.result() &&
          !differ_in_pairs(standing.score_by_seed(), standings[place + 1].score_by_seed());
    }
    entries.push_back(std::move(line));
  }
  mark_pareto_front(entries);

  Trials trials(store);
  Json board{{"suite", suite.name},
             {"suite_version", suite.version},
             {"network", network.name},
             {"bits_per_second", 8 * network.link.bytes_per_second},
             {"latency_seconds", network.link.latency},
             {"seeds", suite.seeds.size()},
             {"has_secret", !trials.secret().empty()},
             {"max_strategy_cost", suite.max_strategy_cost ? Json(*suite.max_strategy_cost) : Json()},
             {"workloads", describe_workloads(trials, suite, network)},
             {"entries", std::move(entries)}};
  if (detail == BoardDetail::figures) board["bandwidth_scan"] = bandwidth_scan(standings, network);
  return board;
}

bool apply_hurdles(Json& board, const Hurdles& hurdles) {
  if (!hurdles.max_loss && !hurdles.max_bytes && !hurdles.min_samples_per_second) return true;
  bool all_passed = true;
  for (Json& entry : board["entries"]) {
    Json failed = Json::array();
    const auto judge = [&](const char* figure, std::optional<double> limit, auto is_within) {
      if (limit && (entry[figure].is_null() || !is_within(entry[figure]["mean"].get<double>(), *limit))) {
        failed.push_back(figure);
      }
    };
    judge("final_loss", hurdles.max_loss, std::less_equal());
    judge("bytes", hurdles.max_bytes, std::less_equal());
    judge("samples_per_second", hurdles.min_samples_per_second, std::greater_equal());
    all_passed = all_passed && failed.empty();
    entry["passed"] = failed.empty();
    entry["failed_hurdles"] = std::move(failed);
  }
  return all_passed;
}

}  // namespace locogym::results
