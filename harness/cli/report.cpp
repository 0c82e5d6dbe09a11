#include "harness/cli/report.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "harness/cli/command.hpp"
#include "harness/cli/output.hpp"
#include "harness/plugins/installation.hpp"
#include "harness/plugins/process.hpp"
#include "locogym/error.hpp"
#include "results/store.hpp"

namespace locogym::cli {
namespace {

class ReportCommand final : public Subcommand {
 public:
  explicit ReportCommand(CLI::App& program)
      : Subcommand(program, "report", "Draw runs as figures and one self-contained HTML page") {
    app().add_option("ids", runs_, "the runs to draw; by default all")->type_name("ID")->delimiter(',');
    app().add_option("--out", folder_, "where to write it")->type_name("FOLDER")->capture_default_str();
  }

  int run() override {
    results::Store store = results::Store::open(database());
    const std::string page = report_runs(store, folder_, runs_, Pricing(""));
    wants_json() ? print_json({{"report", page}}) : print_result(page + "\n");
    return kDone;
  }

 private:
  std::vector<int64_t> runs_;
  std::string folder_ = kDefaultReportFolder;
};

const Offer<ReportCommand> kReport(53);

}  // namespace

std::filesystem::path report_runs(results::Store& store, const std::filesystem::path& folder,
                                  const std::vector<int64_t>& runs, const Pricing& /*pricing*/) {
  // -P keeps the working folder's files from shadowing modules.
  Command command{.arguments = {Installation::python(), "-P", "-B", "-m", "locogym_plots",
                                "--db=" + store.database().path().string(), "--out=" + folder.string()},
                  .environment = {{"PYTHONPATH", Installation::python_packages()}}};
  if (!runs.empty()) command.arguments.push_back(fmt::format("--runs={}", fmt::join(runs, ",")));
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
