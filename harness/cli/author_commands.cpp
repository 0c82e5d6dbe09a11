// `new`, `check` and `submit`.

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "harness/base/installation.hpp"
#include "harness/base/table.hpp"
#include "harness/base/temporary_folder.hpp"
#include "harness/cli/command.hpp"
#include "harness/cli/output.hpp"
#include "harness/plugins/catalogue.hpp"
#include "harness/plugins/compiler.hpp"
#include "harness/studies/checking/check.hpp"
#include "locogym/files.hpp"
#include "locogym/hash.hpp"
#include "results/store/submissions.hpp"

namespace locogym::cli {
namespace {

class NewCommand final : public Subcommand {
 public:
  explicit NewCommand(CLI::App& program)
      : Subcommand(program, "new", "Write a working, commented strategy to start from") {
    app().add_option("name", name_, "the file is NAME.cpp, or NAME.py")->required()->type_name("NAME");
    app().add_flag("--python", in_python_, "in Python rather than C++");
    app().footer("Example:\n  locogym new mine && locogym check mine.cpp");
  }

  int run() override {
    std::filesystem::path file = name_;
    const Form form = form_of(name_);
    if (form == Form::cpp && in_python_)
      throw UsageError(fmt::format("'{}' is a C++ file; drop its extension, or --python", name_));
    const std::string extension = in_python_ || form == Form::python ? ".py" : ".cpp";
    if (form != Form::cpp && form != Form::python) file += extension;
    const std::string name = file.stem();
    const auto is_plain = [](unsigned char c) {
      return std::isalnum(c) != 0 || c == '-' || c == '_' || c == '.';
    };
    if (name.empty() || std::isalnum(static_cast<unsigned char>(name.front())) == 0 ||
        !std::ranges::all_of(name, is_plain)) {
      throw UsageError(fmt::format(
          "'{}' cannot name a strategy; start with a letter or digit, and use only those, '-', '_' and '.'",
          name_));
    }

    constexpr std::string_view kPlaceholder = "my-strategy";
    std::string text =
        read_bytes(Installation::shared() / "templates" / ("strategy" + extension), "template");
    for (size_t at = 0; (at = text.find(kPlaceholder, at)) != std::string::npos; at += name.size()) {
      text.replace(at, kPlaceholder.size(), name);
    }
    write_new_file(file, text);
    const std::string shown = printable(file.string());
    wants_json() ? print_json({{"file", file.string()}})
                 : print_result(fmt::format(
                       "wrote {0}. Next:\n  locogym check {0}\n  locogym compare allreduce {0}\n", shown));
    return kDone;
  }

 private:
  static void write_new_file(const std::filesystem::path& file, std::string_view text) {
    std::FILE* stream = std::fopen(file.c_str(), "wx");
    if (stream == nullptr && errno == EEXIST) {
      throw UsageError(
          fmt::format("'{}' already exists and was left as it is; choose another name", file.string()));
    }
    if (stream == nullptr)
      throw UsageError(fmt::format("cannot write '{}': {}", file.string(), std::strerror(errno)));
    const bool is_written = std::fwrite(text.data(), 1, text.size(), stream) == text.size();
    if (std::fclose(stream) != 0 || !is_written) {
      throw std::runtime_error(fmt::format("cannot write '{}': {}", file.string(), std::strerror(errno)));
    }
  }

  std::string name_;
  bool in_python_ = false;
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

  // Prints each finding as it is made: as the result, or beside a JSON result.
  CheckReport check(const Spec& spec, bool sandbox) {
    const double timeout =
        Options(app().get_name(), {{"--timeout", timeout_}}).number("--timeout", 1, Range::above(0), "");
    return check_strategy(spec, {sandbox, timeout}, [&](const Finding& finding) {
      const std::string line =
          fmt::format("{:<8} {:<15} {}", verdict_of(finding), finding.name, finding.detail);
      wants_json() ? print_message(line) : print_result(printable(line, /*keep_lines=*/true) + "\n");
    });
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
    const CheckReport report = check(Spec::parse(strategy_), sandbox_);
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
    app().add_option("file", file_, "a .cpp, .py or .json file")->required()->type_name("FILE");
    app()
        .add_option("--name", entry_.name, "the entry's name; other bytes under it become its next version")
        ->required()
        ->type_name("NAME");
    app().add_option("--author", entry_.author, "shown beside the name")->type_name("TEXT");
  }

  int run() override {
    read_entry();
    results::Store store = results::Store::open_or_create(database());
    Json checked;
    if (results::find_submission(store, entry_).is_null()) {
      // A copy, so that the bytes that are checked are the bytes that are stored.
      const TemporaryFolder folder;
      const CheckReport report =
          check({folder.write(std::filesystem::path(file_).filename(), entry_.source), {}}, /*sandbox=*/true);
      checked = report_json(report);
      if (!report.passed()) {
        print_message(fmt::format("locogym: '{}' failed its check and was not stored", file_));
        if (wants_json()) print_json({{"is_new", false}, {"check", checked}});
        return kFailed;
      }
    }
    Json row = results::add_submission(store, entry_);
    row["check"] = checked;
    const std::string version =
        fmt::format("version {} of '{}' (SHA-256 {})", row["version"].dump(), entry_.name, entry_.sha256);
    wants_json() ? print_json(row)
                 : print_result(row["is_new"] == true
                                    ? fmt::format("\nstored as {}; `locogym evaluate` scores it\n", version)
                                    : fmt::format("these bytes are already {}; nothing changed\n", version));
    return kDone;
  }

 private:
  void read_entry() {
    const std::map<Form, std::string> languages{
        {Form::cpp, "cpp"}, {Form::python, "py"}, {Form::json, "json"}};
    const auto language = languages.find(form_of(file_));
    if (language == languages.end()) {
      throw UsageError(fmt::format(
          "cannot submit '{}'; a submission is one source file, .cpp, .py or .json, without options", file_));
    }
    entry_.language = language->second;
    entry_.source = read_source(file_, "strategy file");
    entry_.sha256 = Sha256().add(entry_.source).hex();
    results::require_acceptable(entry_);
    for (const Listing& builtin : list_builtins()) {
      if (builtin.kind == "strategy" && builtin.name == entry_.name)
        throw UsageError(
            fmt::format("'{0}' is a built-in strategy; choose another --name, such as my-{0}", entry_.name));
    }
  }

  std::string file_;
  results::Submission entry_;
};

const Offer<NewCommand> kNew(40);
const Offer<CheckCommand> kCheck(41);
const Offer<SubmitCommand> kSubmit(50);

}  // namespace
}  // namespace locogym::cli
