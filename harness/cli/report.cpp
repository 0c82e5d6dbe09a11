#include "harness/cli/report.hpp"

#include <fmt/format.h>

#include "harness/base/installation.hpp"
#include "harness/base/process.hpp"
#include "harness/base/temporary_folder.hpp"
#include "harness/cli/command.hpp"
#include "harness/cli/output.hpp"
#include "harness/studies/suite_input.hpp"
#include "locogym/error.hpp"
#include "results/scoring/leaderboard.hpp"
#include "results/scoring/stored_run.hpp"

namespace locogym::cli {
namespace {

Json content_of_runs(results::Store& store, const std::vector<int64_t>& runs,
                     const results::Pricing& pricing) {
  Json content{{"runs", runs}};
  if (!pricing.network()) return content;
  content["network"] = pricing.network()->name;
  for (const int64_t id : runs) {
    const results::StoredRun run(store, id);
    content["timings"].push_back(run.timing(run.timeline(*pricing.network())));
  }
  return content;
}

class ReportCommand final : public Subcommand {
 public:
  explicit ReportCommand(CLI::App& program)
      : Subcommand(program, "report", "Draw boards and runs as figures and one self-contained HTML page") {
    CLI::Option* ids =
        app().add_option("ids", runs_, "draw only these runs")->type_name("ID")->delimiter(',');
    app().add_option("--suite", suite_, "draw only this suite's board")->type_name("SUITE")->excludes(ids);
    app()
        .add_option("--network", network_, fmt::format("price it all on {}", results::kNetworkHelp))
        ->type_name("NETWORK");
    app().add_option("--out", folder_, "where to write it")->type_name("FOLDER")->capture_default_str();
    app().footer("By default it draws the board of each evaluated suite, and the runs that are no suite's.");
  }

  int run() override {
    const results::Pricing pricing(network_);
    results::Store store = results::Store::open(database());
    const Json remembered = results::Trials(store).remembered_suites();
    std::vector<results::Suite> suites;
    if (!suite_.empty()) {
      suites.push_back(open_suite(suite_, remembered));
    } else if (runs_.empty()) {
      for (const Json& definition : remembered)
        suites.push_back(suite_from(definition, "an evaluated suite"));
      store.database().for_each(
          "SELECT id FROM runs EXCEPT SELECT run_id FROM trials EXCEPT SELECT run_id FROM secret_runs", {},
          [&](const Json& run) { runs_.push_back(run["id"]); });
    }
    Json content = content_of_runs(store, runs_, pricing);
    for (const results::Suite& suite : suites) {
      content["boards"].push_back(results::leaderboard(
          store, suite, pricing.network().value_or(suite.network), results::BoardDetail::figures));
      warn_of_former_rules(store, content["boards"].back());
    }
    const std::string page = draw_page(store, folder_, content);
    wants_json() ? print_json({{"report", page}}) : print_result(page + "\n");
    return kDone;
  }

 private:
  std::vector<int64_t> runs_;
  std::string suite_;
  std::string network_;
  std::string folder_ = kDefaultReportFolder;
};

const Offer<ReportCommand> kReport(53);

}  // namespace

std::filesystem::path report_runs(results::Store& store, const std::filesystem::path& folder,
                                  const std::vector<int64_t>& runs, const results::Pricing& pricing) {
  return draw_page(store, folder, content_of_runs(store, runs, pricing));
}

std::filesystem::path draw_page(results::Store& store, const std::filesystem::path& folder,
                                const Json& content) {
  const TemporaryFolder scratch;
  const std::string content_file = scratch.write("content.json", dump(content));
  // -P keeps the working folder's files from shadowing modules.
  const Command command{.arguments = {Installation::python(), "-P", "-B", "-m", "locogym_plots",
                                      "--db=" + store.database().path().string(), "--out=" + folder.string(),
                                      "--content=" + content_file},
                        .environment = {{"PYTHONPATH", Installation::python_packages()}}};
  const Exit exit = wait_for_exit(spawn(command));
  if (exit.status == kBadInput) throw UsageError("no report was written");
  if (!exit.succeeded()) {
    throw std::runtime_error(fmt::format(
        "no report was written: '{}' {}. It needs matplotlib; LOCOGYM_PYTHON names another Python.",
        command.arguments.front(), exit.describe()));
  }
  return folder / "index.html";
}

}  // namespace locogym::cli
