#include <fmt/format.h>

#include "harness/base/json_input.hpp"
#include "harness/cli/command.hpp"
#include "harness/cli/output.hpp"
#include "harness/engine/run_config.hpp"
#include "harness/run/replay.hpp"

namespace locogym::cli {
namespace {

constexpr std::array kClockKeys{"clock", "network", "duration"};

class ReplayCommand final : public Subcommand {
 public:
  explicit ReplayCommand(CLI::App& program)
      : Subcommand(program, "replay", "Feed a case's recorded gradients to a strategy and check the result") {
    app()
        .add_option("case", file_, "the case; docs/writing-a-strategy.md gives the format")
        ->required()
        ->type_name("FILE");
    app().add_option("--strategy", strategy_, "replaces the case's strategy and its options");
    app()
        .add_option("--devices", settings_.devices,
                    "such as cuda or cuda:0,cuda:1; auto is every GPU, or else the CPU")
        ->capture_default_str();
    app().add_flag("--sandbox", settings_.sandbox, "run each node's strategy in a sandbox of its own");
    for (const char* key : kClockKeys)
      app()
          .add_option(fmt::format("--{}", key))
          ->description("as for `run`, on the live clock")
          ->type_name("TEXT");
  }

  int run() override {
    const Json replay_case = read_json(file_, "replay case");
    const Spec spec = app().count("--strategy") > 0 ? Spec::parse(strategy_) : strategy_of_case(replay_case);
    settings_.live = live_plan();
    const ReplayResult result = replay(replay_case, spec, settings_);
    if (result.outcome.status != results::Status::finished) {
      print_message(
          fmt::format("locogym: replay {}: {}", name_of(result.outcome.status), result.outcome.message));
      return kFailed;
    }
    if (wants_json()) {
      Json whole{
          {"parameters", result.parameters}, {"wire_bytes", result.wire_bytes}, {"devices", result.devices}};
      if (settings_.live) whole.update(result.live);
      print_json(whole);
    } else if (!result.mismatch) {
      print_result(fmt::format("{}; {} wire bytes\n",
                               replay_case.contains("expected")
                                   ? "as expected"
                                   : "the case expects nothing (--json prints the parameters)",
                               result.wire_bytes));
    }
    if (result.mismatch) print_message("locogym: mismatch: " + *result.mismatch);
    return result.mismatch ? kFailed : kDone;
  }

 private:
  std::optional<LivePlan> live_plan() {
    Json request{{"steps", 1}};  // a case always ends at its own
    for (const char* key : kClockKeys) {
      if (const CLI::Option* flag = app().get_option(fmt::format("--{}", key)); flag->count() > 0)
        request[key] = flag->as<std::string>();
    }
    const RunConfig config(request);
    if (!config.live && !config.network.empty())
      throw UsageError("a replay is not priced, so --network has no effect; add --clock live");
    return config.live;
  }

  std::string file_;
  std::string strategy_;
  ReplaySettings settings_;
};

const Offer<ReplayCommand> kReplay(42);

}  // namespace

}  // namespace locogym::cli
