// `runs`, `show` and `export`: what the database holds.

#include <fmt/format.h>

#include "harness/base/table.hpp"
#include "harness/cli/command.hpp"
#include "harness/cli/output.hpp"
#include "harness/cli/run_summary.hpp"
#include "locogym/error.hpp"
#include "results/scoring/export.hpp"
#include "results/scoring/pricing.hpp"

namespace locogym::cli {
namespace {

class RunsCommand final : public Subcommand {
 public:
  explicit RunsCommand(CLI::App& program)
      : Subcommand(program, "runs", "List the recorded runs, oldest first") {}

  int run() override {
    const bool exists = std::filesystem::exists(database());
    const Json runs = exists ? results::Store::open(database()).runs() : Json::array();
    if (runs.empty()) {
      print_message(fmt::format("'{}' {}; `locogym run` records a run.", database().string(),
                                exists ? "has no runs" : "does not exist"));
    }
    if (wants_json()) {
      print_json(runs);
    } else if (!runs.empty()) {
      print_result(run_table(runs, /*with_workload=*/true));
    }
    return kDone;
  }
};

class ShowCommand final : public Subcommand {
 public:
  explicit ShowCommand(CLI::App& program) : Subcommand(program, "show", "Show one run in full") {
    app().add_option("id", id_, "as `locogym runs` lists it")->required()->type_name("ID");
    app()
        .add_option("--network", network_, fmt::format("price it on {}", kNetworkHelp))
        ->type_name("NETWORK");
  }

  int run() override {
    results::Store store = results::Store::open(database());
    const Json run = results::Pricing(network_).run(store, id_);
    wants_json() ? print_json(run) : print_result(run_details(store, run));
    return kDone;
  }

 private:
  int64_t id_ = 0;
  std::string network_;
};

class ExportCommand final : public Subcommand {
 public:
  explicit ExportCommand(CLI::App& program)
      : Subcommand(program, "export", "Print a database view as CSV or JSON") {
    app().add_option("ids", ids_, "the runs to export; by default all")->type_name("ID")->delimiter(',');
    app()
        .add_option("--view", view_, "what to export")
        ->check(CLI::IsMember(results::kRunViews))
        ->capture_default_str();
    app().add_option("--format", format_, "by default csv")->check(CLI::IsMember({"csv", "json"}));
    app()
        .add_option("--network", network_,
                    fmt::format("add sim_seconds to the evaluations, on {}", kNetworkHelp))
        ->type_name("NETWORK");
    app().footer("Example:\n  locogym export 3 4 --view evaluations --network wan:step=50ms > losses.csv");
  }

  int run() override {
    if (wants_json() && format_ == "csv") throw UsageError("--json and --format csv disagree; keep one");
    results::Store store = results::Store::open(database());
    const results::Export rows(store, view_, ids_, network_);
    const bool as_json = wants_json() || format_ == "json";
    std::string text = as_json ? "[" : csv_line(rows.columns());
    const char* separator = "\n";
    rows.for_each([&](const Json& row) {
      if (as_json) {
        text += std::exchange(separator, ",\n") + dump(view_ == "runs" ? store.run(row["id"]) : row);
      } else {
        text += csv_line(row);
      }
      if (text.size() > size_t{1} << 16U) print_result(std::exchange(text, ""));
    });
    print_result(as_json ? text + "\n]\n" : text);
    return kDone;
  }

 private:
  std::vector<int64_t> ids_;
  std::string view_ = "runs";
  std::string format_;
  std::string network_;
};

const Offer<RunsCommand> kRuns(20);
const Offer<ShowCommand> kShow(21);
const Offer<ExportCommand> kExport(22);

}  // namespace

}  // namespace locogym::cli
