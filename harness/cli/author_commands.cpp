// `new`, `check` and `submit`.

#include <fmt/format.h>

#include <array>

#include "harness/base/table.hpp"
#include "harness/cli/command.hpp"
#include "harness/cli/output.hpp"
#include "harness/studies/starter.hpp"
#include "harness/studies/submit.hpp"

namespace locogym::cli {
namespace {

class NewCommand final : public Subcommand {
 public:
  explicit NewCommand(CLI::App& program)
      : Subcommand(program, "new", "Write a working, commented strategy to start from") {
    app()
        .add_option("name", request_.name, "the file is NAME.cpp, or NAME.py")
        ->required()
        ->type_name("NAME");
    CLI::Option* python = app().add_flag("--python", request_.in_python, "in Python rather than C++");
    app()
        .add_option("--from", request_.from, "start from a copy of this built-in strategy")
        ->type_name("STRATEGY")
        ->excludes(python)
        ->check([](const std::string& name) { return name.empty() ? "it is empty; name a strategy" : ""; });
    app().footer("Example:\n  locogym new mine --from diloco && locogym check mine.cpp");
  }

  int run() override {
    const std::filesystem::path file = write_starter(request_);
    const std::string shown = printable(file.string());
    wants_json() ? print_json({{"file", file.string()}})
                 : print_result(fmt::format(
                       "wrote {0}. Next:\n  locogym check {0}\n  locogym compare allreduce {0}\n", shown));
    return kDone;
  }

 private:
  StarterRequest request_;
};

// What `check` and `submit` share.
class CheckingCommand : public Subcommand {
 protected:
  CheckingCommand(CLI::App& program, const std::string& name, const std::string& summary)
      : Subcommand(program, name, summary) {
    app()
        .add_option("--timeout", timeout_, "seconds after which one trial fails")
        ->type_name("N")
        ->capture_default_str();
  }

  [[nodiscard]] double timeout() {
    return Options(app().get_name(), {{"--timeout", timeout_}}).number("--timeout", 1, Range::above(0), "");
  }

  // Prints each finding as it is made: as the result, or beside a JSON result.
  [[nodiscard]] std::function<void(const Finding&)> finding_printer() const {
    return [this](const Finding& finding) {
      const std::string line =
          fmt::format("{:<8} {:<16} {}", verdict_of(finding), finding.name, finding.detail);
      wants_json() ? print_message(line) : print_result(printable(line, /*keep_lines=*/true) + "\n");
    };
  }

  static Json report_json(const CheckReport& report) {
    Json result{{"passed", report.passed()},    {"checks", Json::array()},
                {"warnings", Json::array()},    {"nodes", CheckReport::kNodes},
                {"steps", CheckReport::kSteps}, {"parameters", report.parameters},
                {"traffic", Json::array()}};
    for (const Finding& finding : report.findings) {
      result[finding.verdict == Finding::Verdict::warning ? "warnings" : "checks"].push_back(
          {{"name", finding.name}, {"status", verdict_of(finding)}, {"detail", finding.detail}});
    }
    int64_t wire_bytes = 0;
    for (size_t operation = 0; operation < report.traffic.size(); ++operation) {
      const auto [calls, bytes] = report.traffic[operation];
      if (calls > 0)
        result["traffic"].push_back(
            {{"operation", kOperationNames[operation]}, {"calls", calls}, {"bytes", bytes}});
      wire_bytes += bytes;
    }
    result["wire_bytes"] = wire_bytes;
    return result;
  }

 private:
  static const char* verdict_of(const Finding& finding) {
    return std::array{"passed", "failed", "skipped", "warning"}[static_cast<size_t>(finding.verdict)];
  }

  std::string timeout_ = fmt::format("{}", CheckSettings().timeout_seconds);
};

class CheckCommand final : public CheckingCommand {
 public:
  explicit CheckCommand(CLI::App& program)
      : CheckingCommand(program, "check", "Put a strategy through short trials, and show its bytes") {
    app().add_option("file", strategy_, "as for `run --strategy`")->required()->type_name("FILE");
    app().add_flag("--sandbox", sandbox_, "run all of it in the sandbox, as `submit` does");
  }

  int run() override {
    const CheckReport report =
        check_strategy(Spec::parse(strategy_), {sandbox_, timeout()}, finding_printer());
    const Json result = report_json(report);
    wants_json()
        ? print_json(result)
        : print_result(traffic_text(result) + (report.passed() ? "\ncheck passed\n" : "\ncheck failed\n"));
    return report.passed() ? kDone : kFailed;
  }

 private:
  static std::string traffic_text(const Json& result) {
    if (result["traffic"].empty()) return result["passed"] == true ? "\nit sends nothing\n" : "";
    Table table({{"operation"}, {"calls", true}, {"bytes", true}});
    for (const Json& row : result["traffic"]) {
      table.add_row({row["operation"].get<std::string>(), row["calls"].dump(), row["bytes"].dump()});
    }
    return fmt::format("\n{} sent by {} nodes in {} steps of a model of {} parameters:\n{}",
                       format_bytes(result["wire_bytes"].get<double>()), CheckReport::kNodes,
                       CheckReport::kSteps, result["parameters"].dump(), table.text());
  }

  std::string strategy_;
  bool sandbox_ = false;
};

class SubmitCommand final : public CheckingCommand {
 public:
  explicit SubmitCommand(CLI::App& program)
      : CheckingCommand(program, "submit",
                        "Check a strategy in the sandbox and store it for the leaderboard") {
    app().add_option("file", request_.file, "a .cpp, .py or .json file")->required()->type_name("FILE");
    app()
        .add_option("--name", request_.name, "the entry's name; other bytes under it become its next version")
        ->required()
        ->type_name("NAME");
    app().add_option("--author", request_.author, "shown beside the name")->type_name("TEXT");
  }

  int run() override {
    request_.timeout_seconds = timeout();
    auto [report, row] = submit(database(), request_, finding_printer());
    const Json checked = report ? report_json(*report) : Json();
    if (row.is_null()) {
      print_message(fmt::format("locogym: '{}' failed its check and was not stored", request_.file));
      if (wants_json()) print_json({{"is_new", false}, {"check", checked}});
      return kFailed;
    }
    row["check"] = checked;
    const std::string version = fmt::format("version {} of '{}' (SHA-256 {})", row["version"].dump(),
                                            request_.name, row["sha256"].get<std::string>());
    wants_json() ? print_json(row)
                 : print_result(row["is_new"] == true
                                    ? fmt::format("\nstored as {}; `locogym evaluate` scores it\n", version)
                                    : fmt::format("these bytes are already {}; nothing changed\n", version));
    return kDone;
  }

 private:
  SubmitRequest request_;
};

const Offer<NewCommand> kNew(40);
const Offer<CheckCommand> kCheck(41);
const Offer<SubmitCommand> kSubmit(50);

}  // namespace
}  // namespace locogym::cli
