#include <fmt/format.h>

#include "harness/base/signals.hpp"
#include "harness/cli/output.hpp"
#include "harness/cli/report.hpp"
#include "harness/cli/run_flags.hpp"
#include "harness/cli/run_summary.hpp"
#include "harness/run/run.hpp"
#include "harness/studies/child_run.hpp"
#include "results/scoring/pricing.hpp"

namespace locogym::cli {
namespace {

class CompareCommand final : public Subcommand {
 public:
  explicit CompareCommand(CLI::App& program)
      : Subcommand(program, "compare", "Run several strategies alike, print the table and write the report"),
        flags_(app(), {"strategy", "label", "save"}) {
    app()
        .add_option("strategies", strategies_, "each as for `run --strategy`")
        ->required()
        ->type_name("STRATEGY");
    CLI::Option* out = app().add_option("--out", folder_, "where to write the report")->type_name("FOLDER");
    out->capture_default_str();
    app().add_flag("--no-report", skips_report_, "print the table only")->excludes(out);
    app().footer("Example:\n  locogym compare allreduce diloco:H=10 sparta --steps 200");
  }

  int run() override {
    std::vector<Json> requests(strategies_.size(), flags_.request());
    const results::Pricing pricing(RunConfig(requests.front()).network);
    for (size_t i = 0; i < requests.size(); ++i) {
      requests[i]["strategy"] = strategies_[i];
      // Checked now, so that a slip in the last does not cost the first's time.
      pricing.require_fit(PreparedRun(RunConfig(requests[i])).description());
    }
    results::Store store = results::Store::open_or_create(database());
    Json runs = Json::array();
    std::vector<int64_t> ids;
    int status = kDone;
    for (const Json& request : requests) {
      const ChildRun child = run_in_child(store, request);
      if (!child.exit.succeeded())
        status = std::max(status, child.exit.status == kBadInput ? kBadInput : kFailed);
      if (child.exit.signal != 0) {
        print_message(
            fmt::format("locogym: {} {}", request["strategy"].get<std::string>(), child.exit.describe()));
      }
      if (child.id) {
        ids.push_back(*child.id);
        runs.push_back(pricing.run(store, *child.id));
      }
      if (catch_interrupts()) break;
    }
    wants_json() ? print_json(runs) : print_result(run_table(runs, /*with_workload=*/false));
    if (catch_interrupts()) return kFailed;
    if (!skips_report_ && !ids.empty())
      print_message("report: " + report_runs(store, folder_, ids, pricing).string());
    return status;
  }

 private:
  RunFlags flags_;
  std::vector<std::string> strategies_;
  std::string folder_ = kDefaultReportFolder;
  bool skips_report_ = false;
};

const Offer<CompareCommand> kCompare(11);

}  // namespace

}  // namespace locogym::cli
