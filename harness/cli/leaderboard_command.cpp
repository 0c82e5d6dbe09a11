#include <fmt/format.h>

#include "harness/base/units.hpp"
#include "harness/cli/board_text.hpp"
#include "harness/cli/output.hpp"
#include "harness/cli/study_flags.hpp"
#include "harness/studies/board.hpp"
#include "locogym/error.hpp"
#include "results/scoring/score_json.hpp"

namespace locogym::cli {
namespace {

class LeaderboardCommand final : public Subcommand {
 public:
  explicit LeaderboardCommand(CLI::App& program)
      : Subcommand(program, "leaderboard", "Rank a suite's entries by simulated time to the target loss") {
    app().add_option("entries", request_.entries, "show and judge only these")->type_name("NAME");
    app()
        .add_option("--suite", request_.suite,
                    "NAME, NAME@VERSION or a JSON file; by default the last evaluated")
        ->type_name("SUITE");
    app()
        .add_option("--network", request_.network, fmt::format("in place of the suite's: {}", kNetworkHelp))
        ->type_name("NETWORK");
    add_board_flags(app(), request_);
    app()
        .add_option("--format", format_, "by default table")
        ->check(CLI::IsMember({"table", "json", "csv", "markdown"}));
    app().add_option("--max-loss", hurdles_.max_loss, "a hurdle on the final loss")->type_name("LOSS");
    app().add_option("--max-bytes", max_bytes_, "a hurdle on the bytes, such as 50MB")->type_name("SIZE");
    app()
        .add_option("--min-throughput", hurdles_.min_samples_per_second, "a hurdle on samples a wall second")
        ->type_name("RATE");
    app().footer("With a hurdle, the exit status is 1 unless every entry shown passes.");
  }

  int run() override {
    if (wants_json() && !format_.empty() && format_ != "json") {
      throw UsageError(fmt::format("--json and --format {} disagree; keep one", format_));
    }
    if (app().count("--max-bytes") > 0) hurdles_.max_bytes = parse_bytes(max_bytes_, "--max-bytes");
    for (const auto& [flag, limit] : {std::pair{"--max-loss", hurdles_.max_loss},
                                      {"--min-throughput", hurdles_.min_samples_per_second}}) {
      if (app().count(flag) > 0 && !(limit && std::isfinite(*limit))) {
        throw UsageError(fmt::format("{} needs a finite number", flag));
      }
    }
    results::Store store = results::Store::open(database());
    results::Board board = read_board(store, request_);
    const bool passed = apply_hurdles(board, hurdles_);
    if (wants_json() || format_ == "json") {
      print_json(json_of(board));
    } else if (format_ == "csv") {
      print_result(board_csv(board));
    } else {
      print_result(format_ == "markdown" ? board_markdown(board) : board_table(board));
    }
    return passed ? kDone : kFailed;
  }

 private:
  BoardRequest request_;
  std::string format_;
  std::string max_bytes_;
  results::Hurdles hurdles_;
};

const Offer<LeaderboardCommand> kLeaderboard(52);

}  // namespace
}  // namespace locogym::cli
