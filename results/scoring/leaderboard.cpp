#include "results/scoring/leaderboard.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "locogym/options.hpp"
#include "results/scoring/division.hpp"

namespace locogym::results {
namespace {

// A strategy writes its own error messages, so on a board with a secret it could publish its seed in one.
std::string cause_of(const Trial& trial, const Json& run, bool may_quote) {
  if (!trial.run) return may_quote ? trial.refusal : "it did not start; `locogym evaluate` says why";
  const std::string status = run["status"];
  const char* outlook = is_mishap(run) ? "; `locogym evaluate` tries it again" : "";
  if (!may_quote) return fmt::format("{}; `locogym show {}` says why{}", status, *trial.run, outlook);
  return fmt::format("{}: {}{}", status, run["message"].is_string() ? run["message"].get<std::string>() : "",
                     outlook);
}

// An entry with its stored runs, not yet scored.
struct Contender {
  Entrant entrant;
  std::vector<Leg> legs{};
  bool is_allreduce = true;  // the built-in, in every run, and so that it can be priced on a free network
};

Contender contender_of(Store& store, const Board& board, const Entry& entry,
                       const StalenessTest& why_outdated) {
  Trials trials(store);
  Contender contender{{entry.name, entry.definition}};
  Entrant& entrant = contender.entrant;
  entrant.is_untuned = entry.is_baseline() && board.suite.untuned.contains(entry.name);
  if (!entry.is_baseline()) {
    entrant.versions = entry.submission["version"];
    if (entry.submission["author"].is_string()) entrant.author = entry.submission["author"];
  }
  for (const SuiteWorkload& workload : board.suite.workloads) {
    Leg& leg = contender.legs.emplace_back(
        Leg{workload.name, workload.target_loss, workload.priced_on(board.network), workload.budget_seconds});
    const std::optional<Contest> contest = trials.current_contest(board.suite, workload);
    for (const int64_t seed : board.suite.seeds) {
      Attempt& attempt = leg.attempts.emplace_back(Attempt{seed});
      const std::optional<Trial> trial =
          contest ? trials.find(*contest, entry.on(workload), seed) : std::nullopt;
      if (!trial) continue;
      const Json run = trial->run ? store.run(*trial->run) : Json();
      attempt = trial->run && run["status"] == "finished"
                    ? Attempt{seed, trial->run}
                    : Attempt{seed, {}, Result::failed, cause_of(*trial, run, !board.has_secret)};
      if (!trial->run) continue;
      if (!entrant.outdated) entrant.outdated = why_outdated(entry.on(workload), workload, run);
      const std::string division = division_of(run["config"]["strategy"]);
      entrant.optimizer = entrant.optimizer.value_or(division) == division ? division : kOtherDivision;
      contender.is_allreduce =
          contender.is_allreduce && run["strategy"] == "allreduce" && !is_live(run["config"]);
    }
  }
  return contender;
}

void keep_division(std::vector<Contender>& contenders, const std::string& division) {
  std::set<std::string> divisions;
  for (const Contender& contender : contenders) {
    if (contender.entrant.optimizer) divisions.insert(*contender.entrant.optimizer);
  }
  if (!divisions.contains(division)) {
    throw UsageError(fmt::format("no evaluated entry is in the division '{}'. {}", division,
                                 divisions.empty()
                                     ? "Run `locogym evaluate` first."
                                     : suggest(division, {divisions.begin(), divisions.end()})));
  }
  std::erase_if(contenders,
                [&](const Contender& contender) { return contender.entrant.optimizer != division; });
}

// Slow nodes and the compute time stay.
std::vector<Leg> on_free_network(std::vector<Leg> legs) {
  constexpr double kBoundless = 1e30;  // bytes a second
  for (Leg& leg : legs) {
    leg.network = leg.network->at_bandwidth(kBoundless);
    leg.network->link.latency = 0;
    leg.network->region_links.clear();
  }
  return legs;
}

// A time to the target that the entry cannot beat.
double least_seconds(const Standing& entry) {
  std::vector<double> seconds;
  for (const LegStanding& leg : entry.legs) {
    for (const RunTiming& run : leg.timings)
      seconds.push_back(run.crossing ? run.crossing->seconds : run.total_seconds);
  }
  return geometric_mean(seconds);
}

// An undecided candidate, if that may yet be the best.
std::optional<Standing> best_of(std::vector<Standing> candidates) {
  if (candidates.empty()) return std::nullopt;
  candidates = rank(std::move(candidates));
  const Standing& best = candidates.front();
  const auto rival = std::ranges::find_if(candidates, [&](const Standing& entry) {
    return entry.result == Result::undecided &&
           (best.result != Result::reached || least_seconds(entry) < least_seconds(best));
  });
  return rival == candidates.end() ? best : *rival;
}

// Only baselines count, so that no submission can move another's figures. `standings` go with `contenders`.
Marks marks_of(Store& store, const std::vector<Contender>& contenders,
               const std::vector<Standing>& standings) {
  std::vector<Standing> silent;
  std::vector<Standing> free;
  for (size_t i = 0; i < contenders.size(); ++i) {
    const Contender& contender = contenders[i];
    if (contender.entrant.versions || standings[i].result > Result::undecided) continue;
    if (standings[i].is_silent) silent.push_back(standings[i]);
    if (contender.is_allreduce)
      free.push_back(score(store, contender.entrant, on_free_network(contender.legs)));
  }
  return {best_of(std::move(silent)), best_of(std::move(free))};
}

void set_speedup(Standing& entry, const Marks& marks) {
  const std::optional<Pairing> pairing = marks.silent ? pair_up(entry, *marks.silent) : std::nullopt;
  if (pairing && pairing->by_time) entry.speedup = pairing->effect;
}

// From 100 kbit/s to 100 Gbit/s.
std::vector<double> scanned_bandwidths() {
  constexpr int kStepsADecade = 4;
  std::vector<double> bandwidths;
  for (int step = 5 * kStepsADecade; step <= 11 * kStepsADecade; ++step)
    bandwidths.push_back(std::pow(10.0, static_cast<double>(step) / kStepsADecade) / 8);
  return bandwidths;
}

}  // namespace

bool is_mishap(const Json& run) {
  if (run["status"] != "failed") return run["status"] == "interrupted";
  const std::string message = run["message"].is_string() ? run["message"] : "";
  const auto says = [&](const std::string& words) { return message.find(words) != std::string::npos; };
  // The first is how a study closes a run whose process could not do so itself.
  return message.starts_with("its process ") || says("killed by signal 9 ") || says(std::strerror(ENOSPC)) ||
         says(std::strerror(EDQUOT));
}

Board leaderboard(Store& store, const Suite& suite, const Network& network, BoardDetail detail,
                  const std::string& division, const StalenessTest& why_outdated) {
  Trials trials(store);
  Board board{suite, network, detail, !trials.secret().empty()};
  if (detail == BoardDetail::figures) board.bandwidths = scanned_bandwidths();
  for (const SuiteWorkload& workload : suite.workloads) {
    const std::optional<Contest> contest = trials.current_contest(suite, workload);
    // Under a secret the hash is that of the permuted data.
    board.data_hashes.push_back(contest && !board.has_secret ? std::optional(contest->data_hash)
                                                             : std::nullopt);
  }
  std::vector<Entry> entries = entries_of(store, suite);
  std::ranges::stable_sort(entries, {}, &Entry::name);
  std::vector<Contender> contenders;
  contenders.reserve(entries.size());
  for (const Entry& entry : entries) contenders.push_back(contender_of(store, board, entry, why_outdated));
  board.division = division;
  if (!division.empty()) keep_division(contenders, division);

  for (const Contender& contender : contenders)
    board.entries.push_back(
        score(store, contender.entrant, contender.legs, {suite.max_strategy_cost, board.bandwidths}));
  board.marks = marks_of(store, contenders, board.entries);
  for (Standing& entry : board.entries) set_speedup(entry, board.marks);
  for (std::optional<Standing>* mark : {&board.marks.silent, &board.marks.free_allreduce}) {
    if (*mark) set_speedup(**mark, board.marks);
  }
  board.entries = rank(std::move(board.entries));
  return board;
}

bool apply_hurdles(Board& board, const Hurdles& hurdles) {
  if (!hurdles.max_loss && !hurdles.max_bytes && !hurdles.min_samples_per_second) return true;
  board.failed_hurdles.emplace();
  bool all_passed = true;
  for (const Standing& entry : board.entries) {
    std::vector<std::string>& failed = (*board.failed_hurdles)[entry.given_place];
    const auto judge = [&](const char* name, const std::optional<Estimate>& figure,
                           std::optional<double> limit, auto is_within) {
      if (limit && (!figure || !is_within(figure->mean, *limit))) failed.emplace_back(name);
    };
    judge("final_loss", entry.figures.final_loss, hurdles.max_loss, std::less_equal());
    judge("bytes", entry.figures.bytes, hurdles.max_bytes, std::less_equal());
    judge("samples_per_second", entry.figures.samples_per_second, hurdles.min_samples_per_second,
          std::greater_equal());
    if (entry.entrant.outdated) failed.emplace_back("outdated");
    all_passed = all_passed && failed.empty();
  }
  return all_passed;
}

}  // namespace locogym::results
