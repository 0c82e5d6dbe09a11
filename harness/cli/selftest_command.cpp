#include <fmt/format.h>

#include "harness/base/atomic_file.hpp"
#include "harness/base/table.hpp"
#include "harness/cli/command.hpp"
#include "harness/cli/output.hpp"
#include "harness/run/selftest.hpp"
#include "locogym/error.hpp"

namespace locogym::cli {
namespace {

void require_place_for_report(const std::filesystem::path& file) {
  try {
    // The report replaces what is there, which must not be a folder or a device.
    if (file.has_filename() && (!std::filesystem::exists(file) || std::filesystem::is_regular_file(file))) {
      const AtomicFile trial(std::filesystem::weakly_canonical(file));
      return;
    }
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): refused below
  }
  throw UsageError(fmt::format(
      "--out '{}' cannot be written; name a file in a folder that exists and is writable", file.string()));
}

std::string selftest_text(const Json& report) {
  const auto number = [](const Json& value) {
    return value.is_null() ? "-" : fmt::format("{:.3g}", value.get<double>());
  };
  Table table(
      {{"check"}, {"result"}, {"figure"}, {"measured", true}, {"tolerance", true}, {"", false, true}});
  for (const Json& row : report["rows"]) {
    const char* side = row["tolerance"].is_null() ? "" : row["bound"] == "at least" ? "≥ " : "≤ ";
    table.add_row({row["check"], row["status"], row["figure"].is_null() ? Json("-") : row["figure"],
                   number(row["measured"]), side + number(row["tolerance"]), row["detail"]});
  }
  return fmt::format("{}\n{}\n", table.text(), printable(report["summary"].get<std::string>()));
}

class SelftestCommand final : public Subcommand {
 public:
  explicit SelftestCommand(CLI::App& program)
      : Subcommand(program, "selftest", "Check locogym's results and speed on this machine's devices") {
    app()
        .add_option("--devices", request_.devices,
                    "such as cuda or cuda:0,cuda:1; auto is every GPU, or else the CPU")
        ->capture_default_str();
    app()
        .add_option("--out", out_, "where to write the report, as JSON")
        ->type_name("FILE")
        ->capture_default_str();
    app()
        .add_option("--only", request_.only,
                    "some of speed, replay, strategies, models, python and engine, or single checks such as "
                    "strategies/demo")
        ->type_name("NAME")
        ->delimiter(',');
    app()
        .add_option("--timeout", request_.seconds, "seconds for the whole; one process may take a fifth")
        ->type_name("N")
        ->check(CLI::Range(1, 86400))
        ->capture_default_str();
    app().footer("It works in a temporary folder, and does not touch --db.");
  }

  int run() override {
    require_place_for_report(out_);
    const Json report = run_selftest(request_);
    // First, so that a full disk does not cost the results.
    wants_json() ? print_json(report) : print_result(selftest_text(report));
    write_whole_file(out_, dump(report, 2) + "\n");
    print_message(fmt::format("The report is in '{}'.", out_));
    return report["passed"] == true ? kDone : kFailed;
  }

 private:
  SelftestRequest request_;
  std::string out_ = "locogym-selftest.json";
};

const Offer<SelftestCommand> kSelftest(70);

}  // namespace
}  // namespace locogym::cli
