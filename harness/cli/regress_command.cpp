#include <fmt/format.h>

#include "harness/base/table.hpp"
#include "harness/cli/command.hpp"
#include "harness/cli/output.hpp"
#include "harness/studies/pages.hpp"
#include "harness/studies/regress.hpp"

namespace locogym::cli {
namespace {

class RegressCommand final : public Subcommand {
 public:
  explicit RegressCommand(CLI::App& program)
      : Subcommand(program, "regress", "Check bytes, loss and speed against a stored baseline") {
    app().add_option("--baseline", file_, "by default results/baselines/nightly.json")->type_name("FILE");
    app().add_flag("--accept", request_.accepts, "record what is measured as the new baseline");
    app()
        .add_option("--out", request_.folder, "where to write junit.xml and the history plot")
        ->type_name("FOLDER")
        ->capture_default_str();
  }

  int run() override {
    if (app().count("--baseline") > 0) request_.baseline = file_;
    const Night night = regress(database(), request_);
    const bool passed = print_checks(night.checks);
    if (!night.history.empty())
      print_message("history: " + draw_history(database(), request_.folder, night.history).string());
    return passed ? kDone : kFailed;
  }

 private:
  // Returns whether all passed.
  [[nodiscard]] bool print_checks(const std::vector<results::Check>& checks) const {
    Json rows = Json::array();
    Table table({{"strategy"}, {"check"}, {"result"}, {.title = "detail", .is_prose = true}});
    std::string moved;
    for (const results::Check& check : checks) {
      rows.push_back({{"strategy", check.strategy},
                      {"check", check.name},
                      {"passed", check.passed},
                      {"message", check.message}});
      table.add_row({check.strategy, check.name, check.passed ? "ok" : "FAILED", check.message});
      if (!check.passed) moved += fmt::format("\n  {} {}: {}", check.strategy, check.name, check.message);
    }
    wants_json() ? print_json({{"passed", moved.empty()}, {"checks", rows}}) : print_result(table.text());
    if (!moved.empty()) print_message("locogym: these moved from the baseline:" + moved);
    return moved.empty();
  }

  std::string file_;
  RegressRequest request_;
};

const Offer<RegressCommand> kRegress(54);

}  // namespace
}  // namespace locogym::cli
