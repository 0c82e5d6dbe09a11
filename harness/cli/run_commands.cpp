// `run` and `resume`: the commands that train in this process, and may be started by mpirun.

#include <fmt/format.h>

#include "harness/base/driver.hpp"
#include "harness/cli/output.hpp"
#include "harness/cli/progress.hpp"
#include "harness/cli/run_flags.hpp"
#include "harness/cli/run_summary.hpp"
#include "harness/run/carry_out.hpp"
#include "harness/studies/child_run.hpp"

namespace locogym::cli {
namespace {

class TrainingCommand : public Subcommand, public RunAudience {
 public:
  using Subcommand::Subcommand;

  [[nodiscard]] bool runs_under_mpi() const override { return true; }

  std::unique_ptr<results::RunObserver> follow(const RunConfig& config) override {
    return std::make_unique<Progress>(config);
  }

  void present(const Json& run, bool can_resume) override {
    if (!run["message"].is_null() && !is_driven()) {
      print_message(fmt::format("locogym: run {} {}: {}", run["id"].dump(), run["status"].get<std::string>(),
                                run["message"].get<std::string>()));
      if (can_resume) {
        print_message(fmt::format("`locogym resume {}` carries it on{}.", run["id"].dump(),
                                  app().count("--db") > 0 ? ", given the same --db" : ""));
      }
    }
    wants_json() ? print_json(run) : print_result(run_summary(run));
  }
};

class RunCommand final : public TrainingCommand {
 public:
  explicit RunCommand(CLI::App& program)
      : TrainingCommand(program, "run", "Train one strategy on simulated nodes and record it"),
        flags_(app()) {
    app().add_option(ChildRun::kOrdersFlag, orders_)->group("");  // hidden
    app().footer(
        "Example:\n  locogym run --strategy diloco:H=10,optimizer.lr=1e-3 --nodes 4 --data input.txt\n"
        "`locogym list` shows the strategies and models with their options.");
  }

  int run() override {
    const std::optional<results::Bar> bar = orders_.empty() ? std::nullopt : ChildRun::follow_orders(orders_);
    return start_run(database(), [&] { return flags_.request(); }, *this, bar);
  }

 private:
  RunFlags flags_;
  std::string orders_;
};

std::vector<std::string> keys_fixed_by_checkpoint() {
  std::vector<std::string> fixed;
  for (const OptionInfo& key : RunConfig::keys()) {
    if (!is_free_on_resume(key.key)) fixed.push_back(key.key);
  }
  return fixed;
}

class ResumeCommand final : public TrainingCommand {
 public:
  explicit ResumeCommand(CLI::App& program)
      : TrainingCommand(program, "resume", "Carry on a stopped run from its latest checkpoint"),
        flags_(app(), keys_fixed_by_checkpoint()) {
    app().add_option("id", id_, "as `locogym runs` lists it")->required()->type_name("ID");
    app().add_flag("--force", force_, "take over a run that still shows as running");
    app().footer("Settings left out stay as the run had them, except --cores, --devices and --timeout.");
  }

  int run() override {
    return resume_run(database(), id_, force_, [&] { return flags_.request(); }, *this);
  }

 private:
  RunFlags flags_;
  int64_t id_ = 0;
  bool force_ = false;
};

const Offer<RunCommand> kRun(10);
const Offer<ResumeCommand> kResume(13);

}  // namespace
}  // namespace locogym::cli
