#include "harness/base/signals.hpp"
#include "harness/cli/output.hpp"
#include "harness/cli/run_flags.hpp"
#include "harness/cli/run_summary.hpp"
#include "harness/cli/study_flags.hpp"
#include "harness/cli/study_text.hpp"
#include "harness/studies/pages.hpp"

namespace locogym::cli {
namespace {

class CompareCommand final : public Subcommand {
 public:
  explicit CompareCommand(CLI::App& program)
      : Subcommand(program, "compare", "Run several strategies alike, print the table and write the report"),
        flags_(app(), {"strategy", "label", "save"}) {
    app()
        .add_option("strategies", request_.strategies, "each as for `run --strategy`")
        ->required()
        ->type_name("STRATEGY");
    app()
        .add_option("--name", request_.names, "in tables and plots; once for each strategy, in their order")
        ->type_name("TEXT")
        ->allow_extra_args(false);
    add_pooling_flags(app(), request_.seeds, request_.target_loss);
    add_pool_flags(app(), request_.pool);
    add_report_flags(app(), folder_, skips_report_);
    app().footer(
        "Example:\n  locogym compare allreduce diloco:H=10 sparta --seeds 3 --network wan:step=50ms "
        "--target-loss 2.8");
  }

  int run() override {
    request_.settings = flags_.request();
    const Comparison comparison = compare(database(), request_);
    const bool is_pooled = request_.seeds.has_value();
    if (wants_json()) {
      print_json(is_pooled ? json_of(comparison, results::BoardDetail::scores) : Json(comparison.runs));
    } else {
      print_result(is_pooled ? comparison_text(comparison)
                             : run_table(comparison.runs, /*with_workload=*/false));
    }
    if (catch_interrupts()) return kFailed;
    if (!skips_report_ && !comparison.runs.empty())
      announce_page("report", draw_comparison(database(), folder_, comparison, is_pooled));
    return comparison.exit_status;
  }

 private:
  RunFlags flags_;
  CompareRequest request_;
  std::string folder_ = kDefaultReportFolder;
  bool skips_report_ = false;
};

const Offer<CompareCommand> kCompare(11);

}  // namespace
}  // namespace locogym::cli
