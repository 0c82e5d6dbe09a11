#include "results/scoring/leaderboard.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstring>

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

Standing standing_of(Store& store, const Board& board, const Entry& entry,
                     const StalenessTest& why_outdated) {
  Trials trials(store);
  Entrant entrant{entry.name, entry.definition};
  if (!entry.is_baseline()) {
    entrant.versions = entry.submission["version"];
    if (entry.submission["author"].is_string()) entrant.author = entry.submission["author"];
  }
  std::vector<Leg> legs;
  for (const SuiteWorkload& workload : board.suite.workloads) {
    Leg& leg = legs.emplace_back(Leg{workload.name, workload.target_loss, workload.priced_on(board.network)});
    const std::optional<Contest> contest = trials.current_contest(board.suite, workload);
    for (const int64_t seed : board.suite.seeds) {
      Attempt& attempt = leg.attempts.emplace_back(Attempt{seed});
      const std::optional<Trial> trial = contest ? trials.find(*contest, entry, seed) : std::nullopt;
      if (!trial) continue;
      const Json run = trial->run ? store.run(*trial->run) : Json();
      if (trial->run && !entrant.outdated) entrant.outdated = why_outdated(entry, workload, run);
      attempt = trial->run && run["status"] == "finished"
                    ? Attempt{seed, trial->run}
                    : Attempt{seed, {}, Result::failed, cause_of(*trial, run, !board.has_secret)};
    }
  }
  return score(store, std::move(entrant), legs, {board.suite.max_strategy_cost, board.bandwidths});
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
                  const StalenessTest& why_outdated) {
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
  for (const Entry& entry : entries) board.entries.push_back(standing_of(store, board, entry, why_outdated));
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
