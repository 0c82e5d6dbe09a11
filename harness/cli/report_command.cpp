#include <fmt/format.h>

#include "harness/cli/output.hpp"
#include "harness/cli/study_flags.hpp"
#include "harness/studies/pages.hpp"

namespace locogym::cli {
namespace {

class ReportCommand final : public Subcommand {
 public:
  explicit ReportCommand(CLI::App& program)
      : Subcommand(program, "report", "Draw boards and runs as figures and one self-contained HTML page") {
    CLI::Option* ids =
        app().add_option("ids", request_.runs, "draw only these runs")->type_name("ID")->delimiter(',');
    CLI::Option* suite = app()
                             .add_option("--suite", request_.board.suite, "draw only this suite's board")
                             ->type_name("SUITE")
                             ->excludes(ids);
    app()
        .add_option("--network", request_.board.network, fmt::format("price it all on {}", kNetworkHelp))
        ->type_name("NETWORK");
    for (CLI::Option* flag : add_board_flags(app(), request_.board)) flag->needs(suite);
    app().add_option("--out", folder_, "where to write it")->type_name("FOLDER")->capture_default_str();
    app().footer("By default it draws the board of each evaluated suite, and the runs that are no suite's.");
  }

  int run() override {
    const std::string page = draw_report(database(), folder_, request_);
    wants_json() ? print_json({{"report", page}}) : print_result(page + "\n");
    return kDone;
  }

 private:
  ReportRequest request_;
  std::string folder_ = kDefaultReportFolder;
};

const Offer<ReportCommand> kReport(53);

}  // namespace
}  // namespace locogym::cli
