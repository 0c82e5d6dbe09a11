#include "harness/base/signals.hpp"
#include "harness/cli/output.hpp"
#include "harness/cli/run_flags.hpp"
#include "harness/cli/study_flags.hpp"
#include "harness/cli/study_text.hpp"
#include "harness/studies/pages.hpp"

namespace locogym::cli {
namespace {

class SweepCommand final : public Subcommand {
 public:
  explicit SweepCommand(CLI::App& program)
      : Subcommand(program, "sweep", "Search over options, or tune a strategy; run it again to carry on"),
        flags_(app()) {
    app()
        .add_option("--vary", request_.vary,
                    "a setting such as nodes, or an option such as strategy.H, with its values")
        ->type_name("KEY=a,b,c|KEY=[log:]LOW..HIGH");
    const auto count = CLI::Range(1, SearchSpace::kMostPoints).description("");
    CLI::Option* trials =
        app().add_option("--trials", request_.trials, "try this many points at random, not the grid");
    trials->type_name("N")->check(count);
    CLI::Option* tune = app().add_option(
        "--tune", request_.tune, "try this many points, spread over the ranges that the strategy declares");
    tune->type_name("N")->check(count)->excludes(trials);
    app()
        .add_option("--refine", request_.refine,
                    "after --tune, try this many more points, each near the best so far")
        ->type_name("N")
        ->check(count)
        ->needs(tune);
    app()
        .add_option("--start", request_.start,
                    "the first point of --tune; an option left out is in the middle of its range")
        ->type_name("KEY=VALUE,...")
        ->needs(tune);
    app().add_flag("--no-early-stop", runs_out_, "let hopeless trials of --tune finish")->needs(tune);
    app()
        .add_option("--search-seed", request_.search_seed, "chooses the points of --trials or --tune [0]")
        ->type_name("N");
    CLI::Option* suite =
        app().add_option("--suite", request_.suite, "start from its settings, target and tuning seed");
    suite->type_name("SUITE");
    app()
        .add_option("--workload", request_.workload, "which of the suite's")
        ->type_name("NAME")
        ->needs(suite);
    add_pooling_flags(app(), request_.seeds, request_.target_loss);
    add_pool_flags(app(), request_.pool);
    add_report_flags(app(), folder_, skips_report_);
    app().footer(
        "Examples:\n  locogym sweep --strategy diloco:H=10 --vary nodes=2,4,8 --seeds 3\n  locogym sweep "
        "--suite quick --strategy mine.cpp --tune 8 --refine 20");
  }

  int run() override {
    if (app().count("--search-seed") > 0 && !request_.trials && !request_.tune)
      throw UsageError("--search-seed requires --trials or --tune; a grid has no chance in it");
    request_.settings = flags_.request();
    request_.stops_early = !runs_out_;
    const Sweep result = sweep(database(), request_);
    wants_json() ? print_json(json_of(result)) : print_result(sweep_text(result));
    if (!skips_report_ && !catch_interrupts()) announce_page("plot", draw_sweep(database(), folder_, result));
    return result.exit_status;
  }

 private:
  RunFlags flags_;
  SweepRequest request_;
  bool runs_out_ = false;
  std::string folder_ = "locogym-sweep";
  bool skips_report_ = false;
};

const Offer<SweepCommand> kSweep(12);

}  // namespace
}  // namespace locogym::cli
