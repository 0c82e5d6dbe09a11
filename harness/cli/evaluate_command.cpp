// `evaluate`: runs the trials that a suite's board lacks.

#include <fmt/format.h>

#include "harness/base/json_input.hpp"
#include "harness/base/signals.hpp"
#include "harness/base/temporary_folder.hpp"
#include "harness/base/text.hpp"
#include "harness/cli/board_text.hpp"
#include "harness/cli/command.hpp"
#include "harness/cli/output.hpp"
#include "harness/run/run.hpp"
#include "harness/run/stored_rules.hpp"
#include "harness/studies/child_run.hpp"
#include "harness/studies/suite_input.hpp"
#include "locogym/files.hpp"
#include "locogym/hash.hpp"
#include "results/scoring/leaderboard.hpp"
#include "results/store/trials.hpp"

namespace locogym::cli {
namespace {

std::string digest_of_secret(const std::string& file) {
  constexpr size_t kShortestSecret = 16;
  std::string secret = read_text(file, "secret file");
  std::erase_if(secret, [](unsigned char c) { return std::isspace(c) != 0; });
  if (secret.size() < kShortestSecret) {
    throw UsageError(fmt::format(
        "secret file '{}' has {} characters, and needs at least {}; `openssl rand -hex 32` makes one", file,
        secret.size(), kShortestSecret));
  }
  return Sha256().add(secret).hex();
}

// 52 bits, which any JSON reader keeps exactly. One such number tells nothing about another.
int64_t derived_from(const std::string& secret, const std::string& purpose) {
  return std::stoll(Sha256().add(secret).add(purpose).hex().substr(0, 13), nullptr, 16);
}

class Evaluator {
 public:
  Evaluator(results::Store& store, const results::Suite& suite)
      : store_(store), suite_(suite), trials_(store) {
    for (const results::SuiteWorkload& workload : suite.workloads) {
      Json request = workload.settings;
      if (suite.timeout) request["timeout"] = *suite.timeout;
      results::RunDescription description = PreparedRun(RunConfig(request)).description();
      if (!trials_.secret().empty() && description.config["data"]["options"].contains("permute_vocabulary")) {
        const Spec data = spec_from_json(request["data"], "'data'");
        request["data"] = {{"name", data.name}, {"options", data.settings}};
        request["data"]["options"]["permute_vocabulary"] = derived_from(trials_.secret(), "vocabulary");
        description = PreparedRun(RunConfig(request)).description();
      }
      stages_.push_back(
          {workload.name, request, trials_.enter_contest(suite, workload, description.data_hash)});
    }
    trials_.remember(suite);
  }

  // A slip in the last baseline should not show only after the others have run.
  void check(const results::Entry& entry) {
    if (!entry.is_baseline()) return;
    Json request = stages_.front().request;
    request["strategy"] = entry.definition;
    static_cast<void>(PreparedRun(RunConfig(request)));
  }

  void forget(const results::Entry& entry) {
    for (const Stage& stage : stages_) trials_.forget(stage.contest, entry);
  }

  // Runs the entry's missing trials, up to the first that fails: no later one could change its place.
  // Returns false if one fails now.
  bool complete(const results::Entry& entry) {
    for (const Stage& stage : stages_) {
      for (const int64_t seed : suite_.seeds) {
        // A trial that never started is tried again, since the cause may have been this machine.
        if (const auto trial = trials_.find(stage.contest, entry, seed);
            trial && trial->run && !is_outdated(entry, *trial->run)) {
          if (store_.run(*trial->run)["status"] != "finished") return true;
        } else if (catch_interrupts() || !attempt(stage, entry, seed)) {
          return false;
        }
      }
    }
    return true;
  }

 private:
  struct Stage {
    std::string name;
    Json request;
    results::Contest contest;
  };

  bool is_outdated(const results::Entry& entry, int64_t run) {
    return entry.is_baseline() &&
           !changed_defaults(Spec::parse(entry.definition), store_.run(run)["config"]["strategy"]).empty();
  }

  bool attempt(const Stage& stage, const results::Entry& entry, int64_t seed) {
    Json request = stage.request;
    request.update({{"label", entry.name}, {"seed", seed}, {"strategy", entry.definition}});
    if (!trials_.secret().empty()) {
      request["seed"] = derived_from(trials_.secret(), fmt::format("seed {}", seed));
      trials_.hide_seed(request["seed"]);
    }
    const TemporaryFolder scratch;
    if (!entry.is_baseline()) {
      const Json source = store_.database().value("SELECT source FROM submissions WHERE id = ?",
                                                  {entry.submission["id"].get<int64_t>()});
      const std::string file = scratch.write("entry." + entry.submission["language"].get<std::string>(),
                                             source.get_ref<const std::string&>());
      request.update({{"strategy", {{"name", file}}}, {"sandbox", true}});
    }
    const ChildRun child = run_in_child(store_, request, ChildMessages::kept);
    const Json run = child.id ? store_.run(*child.id) : Json();
    const bool finished = child.id && run["status"] == "finished";
    const bool was_stopped =
        !finished && (catch_interrupts() || (child.id && run["status"] == "interrupted"));
    if (!was_stopped) trials_.record(stage.contest, entry, seed, {child.id, child.id ? "" : child.cause()});
    print_message(fmt::format("{} on {}, seed {}: {}", printable(entry.name), stage.name, seed,
                              outcome_of(child, run)));
    return finished;
  }

  results::Store& store_;
  const results::Suite& suite_;
  results::Trials trials_;
  std::vector<Stage> stages_;
};

class EvaluateCommand final : public Subcommand {
 public:
  explicit EvaluateCommand(CLI::App& program)
      : Subcommand(program, "evaluate", "Run a suite's baselines and submitted entries that lack results") {
    app().add_option("entries", names_, "only these; by default all")->type_name("NAME");
    app()
        .add_option("--suite", suite_, "quick, standard, gpu or a JSON file")
        ->type_name("SUITE")
        ->capture_default_str();
    app()
        .add_option("--secret-file", secret_file_,
                    "from now on, derive seeds and a vocabulary from this text")
        ->type_name("FILE")
        ->check([](const std::string& path) { return path.empty() ? "it is empty; name a file" : ""; });
    app().add_flag("--again", again_, "run them even if they have results");
  }

  int run() override {
    const std::string secret = secret_file_.empty() ? "" : digest_of_secret(secret_file_);
    const results::Suite suite = open_suite(suite_, remembered_suites(database()));
    results::Store store = results::Store::open_or_create(database());
    const std::vector<results::Entry> entries = entries_named(store, suite, names_);
    if (!secret.empty()) results::Trials(store).keep_secret(secret);
    Evaluator evaluator(store, suite);
    for (const results::Entry& entry : entries) evaluator.check(entry);
    if (again_) {
      for (const results::Entry& entry : entries) evaluator.forget(entry);
    }
    int status = kDone;
    for (const results::Entry& entry : entries) {
      if (!evaluator.complete(entry)) status = kFailed;
    }
    if (catch_interrupts()) {
      print_message("locogym: interrupted; `locogym evaluate` carries on from here");
      return kFailed;
    }
    const Json board = results::leaderboard(store, suite, suite.network, results::BoardDetail::scores);
    warn_of_former_rules(store, board);
    wants_json() ? print_json(board) : print_result(board_table(board));
    return status;
  }

 private:
  std::vector<std::string> names_;
  std::string suite_ = kDefaultSuite;
  std::string secret_file_;
  bool again_ = false;
};

const Offer<EvaluateCommand> kEvaluate(51);

}  // namespace
}  // namespace locogym::cli
