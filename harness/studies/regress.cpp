#include "harness/studies/regress.hpp"

#include <fmt/format.h>

#include "harness/base/atomic_file.hpp"
#include "harness/base/installation.hpp"
#include "harness/base/messages.hpp"
#include "harness/base/signals.hpp"
#include "harness/studies/baseline_file.hpp"
#include "harness/studies/child_run.hpp"
#include "harness/studies/planner.hpp"
#include "locogym/cpu.hpp"

namespace locogym {
namespace {

using results::Measurement;

// As Measurement names them.
std::string kernels_in_use() {
  return std::string(cpu::instruction_set() == cpu::best_instruction_set() ? ""
                                                                           : name_of(cpu::instruction_set()));
}

// Its runs go one at a time, since they are timed.
class NightlyCheck {
 public:
  explicit NightlyCheck(BaselineFile& baseline) : baseline_(baseline) {}

  Night run(results::Store& store, bool accepts) {
    std::map<std::string, Measurement> measurements;
    for (const results::Baseline& strategy : baseline_.strategies) {
      if (auto now = measure(strategy.name, kernels_in_use())) measurements[strategy.name] = std::move(*now);
    }
    const bool accepted = accepts && checks_.empty();
    if (accepted) baseline_.accept(measurements);
    if (accepts)
      print_message(accepted ? "accepted as the new baseline" : "nothing was accepted, because a run failed");

    results::RegressionHistory history(store, baseline_.name());
    for (auto& [strategy, now] : measurements) {
      const std::optional<Measurement> before = baseline_.accepted(strategy);
      if (!before) {
        checks_.push_back({strategy, "baseline", false, "it has none; record one with --accept"});
        continue;
      }
      time_again_if_slow(strategy, now, *before);
      const std::vector<results::Check> own = judge(strategy, now, *before);
      checks_.insert(checks_.end(), own.begin(), own.end());
      const bool passed = std::ranges::all_of(own, &results::Check::passed);
      history.add(strategy, figures_of(now), figures_of(*before),
                  accepted ? "accepted"
                  : passed ? "passed"
                           : "failed");
    }
    return {checks_, history.rows()};
  }

 private:
  std::vector<results::Check> judge(const std::string& name, const Measurement& now,
                                    const Measurement& before) {
    std::vector<results::Check> checks =
        compare_with_baseline(name, baseline_.seeds, now, before, baseline_.speed_margin);
    if (now.kernels == before.kernels || std::ranges::all_of(checks, &results::Check::passed)) return checks;
    print_message(fmt::format("{}, again with the baseline's kernels:", name));
    std::optional<Measurement> again = measure(name, before.kernels);
    if (!again) return checks;
    time_again_if_slow(name, *again, before);
    return compare_across_kernels(name, baseline_.seeds, now, *again, before, baseline_.speed_margin);
  }

  // A busy machine can slow one measurement, but slower code slows both. So `now` takes the lower cost.
  void time_again_if_slow(const std::string& name, Measurement& now, const Measurement& before) {
    if (!is_too_slow(now, before, baseline_.speed_margin)) return;
    print_message(fmt::format("{} was slow, and is timed again:", name));
    if (const auto again = measure(name, now.kernels)) now.cost = std::min(now.cost, again->cost);
  }

  // The runs go to a database of their own, or a year of nights would bury the user's.
  std::optional<Measurement> measure(const std::string& name, const std::string& kernels) {
    const TemporaryFolder scratch;
    results::Store store = results::Store::open_or_create(scratch.path() / "runs.db");
    Measurement now;
    now.kernels = kernels;
    std::vector<double> run_seconds;
    std::vector<double> calibration_seconds;
    for (const int64_t seed : baseline_.seeds) {
      calibration_seconds.push_back(results::time_calibration_kernel());
      const ChildRun::Ended child =
          ChildRun(store, baseline_.request_for(name, seed), {.environment = {{"LOCOGYM_CPU", kernels}}})
              .wait();
      if (catch_interrupts()) throw std::runtime_error("interrupted before every strategy was checked");
      run_seconds.push_back(child.exit.cpu_seconds);
      calibration_seconds.push_back(results::time_calibration_kernel());
      const Json& run = child.run;
      const std::string outcome = fmt::format("seed {}: {}", seed, outcome_of(run, child.cause));
      print_message(fmt::format("{}, {}", name, outcome));
      if (run.is_null() || run["status"] != "finished") {
        checks_.push_back({name, "run", false, outcome});
        return std::nullopt;
      }
      now.wire_bytes.push_back(run["wire_bytes"]);
      now.val_loss.push_back(run["val_loss"]);
      now.data_hash = run["data_hash"];
    }
    // The calibration is short, so a busy neighbour can double one timing of it while a run hardly moves.
    std::ranges::sort(run_seconds);
    now.cost = run_seconds[run_seconds.size() / 2] / std::ranges::min(calibration_seconds);
    return now;
  }

  BaselineFile& baseline_;
  std::vector<results::Check> checks_;
};

}  // namespace

Night regress(const std::filesystem::path& database, const RegressRequest& request) {
  BaselineFile baseline(request.baseline.value_or(Installation::shared() / "baselines/nightly.json"));
  Planner planner;
  for (const results::Baseline& strategy : baseline.strategies)
    planner.plan(baseline.request_for(strategy.name, 0));
  results::Store store = results::Store::open_or_create(database);
  std::error_code error;
  std::filesystem::create_directories(request.folder, error);
  if (error)
    throw UsageError(
        fmt::format("cannot create '{}': {}; choose another --out", request.folder, error.message()));

  Night night = NightlyCheck(baseline).run(store, request.accepts);
  write_whole_file(std::filesystem::path(request.folder) / "junit.xml",
                   results::junit_xml(baseline.name(), night.checks));
  store.require_in_place();
  return night;
}

}  // namespace locogym
