#include "harness/studies/board.hpp"

#include <fmt/format.h>

#include "harness/base/messages.hpp"
#include "harness/base/units.hpp"
#include "harness/network/topology.hpp"
#include "harness/run/identity.hpp"
#include "harness/studies/secret.hpp"
#include "harness/studies/suite_input.hpp"
#include "results/store/submissions.hpp"

namespace locogym {
namespace {

// Each of a flag's `texts` is VALUE or WORKLOAD=VALUE. Gives each workload named, with its value.
std::map<results::SuiteWorkload*, std::string> by_workload(results::Suite& suite,
                                                           const std::vector<std::string>& texts,
                                                           std::string_view flag, std::string_view value) {
  std::map<results::SuiteWorkload*, std::string> values;
  for (const std::string& text : texts) {
    const size_t equals = text.rfind('=');
    results::SuiteWorkload& workload =
        workload_named(suite, equals == std::string::npos ? "" : text.substr(0, equals),
                       fmt::format("write {} WORKLOAD={}", flag, value));
    if (!values.emplace(&workload, text.substr(equals + 1)).second)
      throw UsageError(fmt::format("{} sets '{}' twice; keep one", flag, workload.name));
  }
  return values;
}

void set_goals(results::Suite& suite, const BoardRequest& request) {
  for (const auto& [workload, text] : by_workload(suite, request.target_losses, "--target-loss", "LOSS")) {
    workload->target_loss =
        Options("the board", {{"--target-loss", text}}).number("--target-loss", 1, Range::above(0), "");
    workload->target_is_measured = true;  // the user vouches for it
  }
  for (const auto& [workload, text] : by_workload(suite, request.budgets, "--budget", "TIME")) {
    workload->budget_seconds = parse_duration(text, "--budget");
    if (workload->budget_seconds <= 0)
      throw UsageError("--budget is 0; give a time above zero, such as 200s");
  }
}

// Judges stored runs by the files and built-ins as they are now.
class Inspector {
 public:
  explicit Inspector(results::Store& store) : store_(store), secret_(results::Trials(store).secret()) {}

  std::optional<std::string> why_outdated(const results::Entry& entry, const results::SuiteWorkload& workload,
                                          const Json& run) {
    const Pedigree pedigree(run);
    try {
      if (auto reason = of_strategy(entry).why_not(pedigree)) return reason;
      return of_workload(workload, run).why_not(pedigree);
    } catch (const UsageError& error) {
      return fmt::format("could not be run now: {}", error.what());
    }
  }

  [[nodiscard]] const std::set<std::string>& missing_files() const { return missing_; }

 private:
  const Identity& of_strategy(const results::Entry& entry) {
    if (!strategies_.contains(entry.definition)) strategies_.emplace(entry.definition, glance_at(entry));
    return strategies_.at(entry.definition);
  }

  Identity glance_at(const results::Entry& entry) {
    if (entry.is_baseline()) return strategy_at_a_glance(Spec::parse(entry.definition), missing_);
    if (entry.submission["language"] == "json")
      return strategy_at_a_glance({write_submission(store_, entry, TemporaryFolder()), {}}, missing_);
    Identity identity;
    identity.set_code("strategy", entry.name, code_of_submission(entry));
    return identity;
  }

  const Identity& of_workload(const results::SuiteWorkload& workload, const Json& run) {
    if (!workloads_.contains(workload.name)) {
      const bool is_permuted =
          !secret_.empty() && run["config"]["data"]["options"].contains("permute_vocabulary");
      const RunConfig config(is_permuted ? with_secret_vocabulary(secret_, workload.settings)
                                         : workload.settings);
      workloads_.emplace(workload.name, workload_at_a_glance(config, missing_));
    }
    return workloads_.at(workload.name);
  }

  results::Store& store_;
  std::string secret_;
  std::map<std::string, Identity> strategies_;
  std::map<std::string, Identity> workloads_;
  std::set<std::string> missing_;
};

}  // namespace

std::string write_submission(results::Store& store, const results::Entry& entry,
                             const TemporaryFolder& folder) {
  return folder.write("entry." + entry.submission["language"].get<std::string>(),
                      results::source_of_submission(store, entry.submission["id"]));
}

results::Board read_board(results::Store& store, const BoardRequest& request) {
  const Json remembered = results::Trials(store).remembered_suites();
  if (!request.suite.empty())
    return read_board(store, open_evaluated_suite(request.suite, remembered), request);
  if (remembered.empty()) {
    throw UsageError(fmt::format("no suite has been evaluated in '{}'; run `locogym evaluate` first",
                                 store.database().path().string()));
  }
  return read_board(store, suite_from(remembered.back(), "the last suite"), request);
}

results::Board read_board(results::Store& store, results::Suite suite, const BoardRequest& request) {
  const std::vector<results::Entry> shown = entries_named(store, suite, request.entries);
  set_goals(suite, request);
  const Network network =
      request.network.empty() ? suite.network : network_from(topology_of(request.network), request.network);
  if (suite.is_live() && !suite.network.is_same_as(network)) {
    throw UsageError(fmt::format(
        "suite '{}' is on the live clock, so its runs belong to its network and cannot be priced on '{}'; "
        "leave out --network, or evaluate a copy of the suite that has it",
        suite.name, network.name));
  }
  Inspector inspector(store);
  results::Board board = leaderboard(store, suite, network, request.detail, request.division,
                                     std::bind_front(&Inspector::why_outdated, &inspector));
  for (const std::string& name : request.entries) {
    if (std::ranges::none_of(board.entries,
                             [&](const results::Standing& entry) { return entry.entrant.name == name; })) {
      throw UsageError(fmt::format("'{}' has no results in the division '{}'; leave out one or the other",
                                   name, request.division));
    }
  }
  std::erase_if(board.entries, [&](const results::Standing& entry) {
    return std::ranges::count(shown, entry.entrant.name, &results::Entry::name) == 0;
  });
  for (const results::Standing& entry : board.entries) {
    if (const auto& reason = entry.entrant.outdated)
      print_warning(fmt::format("'{}' {}; `locogym evaluate` runs it again", entry.entrant.name, *reason));
  }
  for (const std::string& file : inspector.missing_files())
    print_warning(
        fmt::format("'{}' cannot be read from here, so whether its results are current is not known", file));
  return board;
}

}  // namespace locogym
