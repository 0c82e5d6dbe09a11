// `regress`: the nightly check of bytes, loss and speed.

#include <fmt/format.h>

#include "harness/base/atomic_file.hpp"
#include "harness/base/installation.hpp"
#include "harness/base/json_input.hpp"
#include "harness/base/signals.hpp"
#include "harness/base/table.hpp"
#include "harness/base/temporary_folder.hpp"
#include "harness/cli/command.hpp"
#include "harness/cli/output.hpp"
#include "harness/cli/report.hpp"
#include "harness/run/run.hpp"
#include "harness/studies/child_run.hpp"
#include "harness/studies/suite_input.hpp"
#include "locogym/cpu.hpp"
#include "results/scoring/regression.hpp"

namespace locogym::cli {
namespace {

using results::Measurement;

// As Measurement names them.
std::string kernels_in_use() {
  return std::string(cpu::instruction_set() == cpu::best_instruction_set() ? ""
                                                                           : name_of(cpu::instruction_set()));
}

// What to run, and what it gave when it was last accepted.
class BaselineFile {
 public:
  explicit BaselineFile(std::filesystem::path path)
      : path_(std::move(path)), content_(read_json(path_, "baseline file")) {
    const std::string what = fmt::format("baseline file '{}'", path_.string());
    require_known_keys(content_, {"settings", "seeds", "speed_margin", "strategies", "accepted"}, what);
    seeds = seeds_in(content_, what);
    strategies = strategies_in(content_, "strategies", what);
    settings = content_.value("settings", Json::object());
    if (strategies.empty()) throw UsageError(what + " has no strategies, so it could never fail; add one");
    if (!settings.is_object() || settings.contains("strategy") || settings.contains("seed")) {
      throw UsageError(
          fmt::format("'settings' of {} must be as in a --config file, without strategy and seed", what));
    }
    const Json margin = content_.value("speed_margin", Json());
    if (!margin.is_number() || margin <= 1) {
      throw UsageError(fmt::format("'speed_margin' of {} is {}; give a number above 1", what, dump(margin)));
    }
    speed_margin = margin;
  }

  [[nodiscard]] std::string name() const { return path_.stem(); }

  [[nodiscard]] const results::Baseline& named(const std::string& strategy) const {
    return *std::ranges::find(strategies, strategy, &results::Baseline::name);
  }

  // None if it was never accepted, or not with these seeds, or has been spoilt since.
  [[nodiscard]] std::optional<Measurement> accepted(const std::string& strategy) const {
    try {
      const Json& found = content_.at("accepted").at(strategy);
      Measurement measurement{found.at("wire_bytes"), found.at("val_loss"), found.at("cost"),
                              found.at("data_hash"), found.value("kernels", "")};
      const bool fits = measurement.wire_bytes.size() == seeds.size() &&
                        measurement.val_loss.size() == seeds.size() && measurement.cost > 0;
      return fits ? std::optional(std::move(measurement)) : std::nullopt;
    } catch (const Json::exception&) {
      return std::nullopt;
    }
  }

  void accept(const std::map<std::string, Measurement>& measurements) {
    content_["accepted"] = Json::object();
    for (const auto& [strategy, now] : measurements) {
      content_["accepted"][strategy] = {{"wire_bytes", now.wire_bytes},
                                        {"val_loss", now.val_loss},
                                        {"cost", now.cost},
                                        {"data_hash", now.data_hash}};
      if (!now.kernels.empty()) content_["accepted"][strategy]["kernels"] = now.kernels;
    }
    write_whole_file(path_, dump(content_, 2) + "\n");
  }

  Json settings;
  std::vector<int64_t> seeds;
  std::vector<results::Baseline> strategies;
  double speed_margin = 0;

 private:
  std::filesystem::path path_;
  Json content_;
};

class RegressCommand final : public Subcommand {
 public:
  explicit RegressCommand(CLI::App& program)
      : Subcommand(program, "regress", "Check bytes, loss and speed against a stored baseline") {
    app().add_option("--baseline", file_, "by default results/baselines/nightly.json")->type_name("FILE");
    app().add_flag("--accept", accepts_, "record what is measured as the new baseline");
    app()
        .add_option("--out", folder_, "where to write junit.xml and the history plot")
        ->type_name("FOLDER")
        ->capture_default_str();
  }

  int run() override {
    BaselineFile baseline(app().count("--baseline") > 0 ? std::filesystem::path(file_)
                                                        : Installation::shared() / "baselines/nightly.json");
    for (const results::Baseline& strategy : baseline.strategies) {
      static_cast<void>(PreparedRun(RunConfig(request_for(baseline, strategy, 0))));
    }
    results::Store store = results::Store::open_or_create(database());
    std::error_code error;
    std::filesystem::create_directories(folder_, error);
    if (error)
      throw UsageError(fmt::format("cannot create '{}': {}; choose another --out", folder_, error.message()));

    std::map<std::string, Measurement> measurements;
    for (const results::Baseline& strategy : baseline.strategies) {
      if (auto now = measure(baseline, strategy, kernels_in_use()))
        measurements[strategy.name] = std::move(*now);
    }
    const bool accepted = accepts_ && checks_.empty();
    if (accepted) baseline.accept(measurements);
    if (accepts_)
      print_message(accepted ? "accepted as the new baseline" : "nothing was accepted, because a run failed");

    results::RegressionHistory history(store, baseline.name());
    for (auto& [strategy, now] : measurements) {
      const std::optional<Measurement> before = baseline.accepted(strategy);
      if (!before) {
        checks_.push_back({strategy, "baseline", false, "it has none; record one with --accept"});
        continue;
      }
      time_again_if_slow(baseline, strategy, now, *before);
      const std::vector<results::Check> own = judge(baseline, strategy, now, *before);
      checks_.insert(checks_.end(), own.begin(), own.end());
      const bool passed = std::ranges::all_of(own, &results::Check::passed);
      history.add(strategy, now, *before, accepted ? "accepted" : passed ? "passed" : "failed");
    }
    const bool passed = print_checks();
    write_whole_file(std::filesystem::path(folder_) / "junit.xml",
                     results::junit_xml(baseline.name(), checks_));
    if (const Json rows = history.rows(); !rows.empty()) {
      print_message("history: " + draw_page(store, folder_, {{"history", rows}}).string());
    }
    return passed ? kDone : kFailed;
  }

 private:
  static Json request_for(const BaselineFile& baseline, const results::Baseline& strategy, int64_t seed) {
    Json request = baseline.settings;
    request.update({{"strategy", strategy.strategy}, {"seed", seed}});
    return request;
  }

  std::vector<results::Check> judge(const BaselineFile& baseline, const std::string& name,
                                    const Measurement& now, const Measurement& before) {
    std::vector<results::Check> checks =
        compare_with_baseline(name, baseline.seeds, now, before, baseline.speed_margin);
    if (now.kernels == before.kernels || std::ranges::all_of(checks, &results::Check::passed)) return checks;
    print_message(fmt::format("{}, again with the baseline's kernels:", name));
    std::optional<Measurement> again = measure(baseline, baseline.named(name), before.kernels);
    if (!again) return checks;
    time_again_if_slow(baseline, name, *again, before);
    return compare_across_kernels(name, baseline.seeds, now, *again, before, baseline.speed_margin);
  }

  // A busy machine can slow one measurement, but slower code slows both. So `now` takes the lower cost.
  void time_again_if_slow(const BaselineFile& baseline, const std::string& name, Measurement& now,
                          const Measurement& before) {
    if (!is_too_slow(now, before, baseline.speed_margin)) return;
    print_message(fmt::format("{} was slow, and is timed again:", name));
    if (const auto again = measure(baseline, baseline.named(name), now.kernels))
      now.cost = std::min(now.cost, again->cost);
  }

  // The runs go to a database of their own, or a year of nights would bury the user's.
  std::optional<Measurement> measure(const BaselineFile& baseline, const results::Baseline& strategy,
                                     const std::string& kernels) {
    const TemporaryFolder scratch;
    results::Store store = results::Store::open_or_create(scratch.path() / "runs.db");
    Measurement now;
    now.kernels = kernels;
    std::vector<double> run_seconds;
    std::vector<double> calibration_seconds;
    for (const int64_t seed : baseline.seeds) {
      calibration_seconds.push_back(results::time_calibration_kernel());
      const ChildRun child = run_in_child(store, request_for(baseline, strategy, seed), ChildMessages::kept,
                                          {{"LOCOGYM_CPU", kernels}});
      if (catch_interrupts()) throw std::runtime_error("interrupted before every strategy was checked");
      run_seconds.push_back(child.cpu_seconds);
      calibration_seconds.push_back(results::time_calibration_kernel());
      const Json run = child.id ? store.run(*child.id) : Json();
      const std::string outcome = fmt::format("seed {}: {}", seed, outcome_of(child, run));
      print_message(fmt::format("{}, {}", strategy.name, outcome));
      if (!child.id || run["status"] != "finished") {
        checks_.push_back({strategy.name, "run", false, outcome});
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

  // Returns whether all passed.
  [[nodiscard]] bool print_checks() const {
    Json rows = Json::array();
    Table table({{"strategy"}, {"check"}, {"result"}, {"detail"}});
    std::string moved;
    for (const results::Check& check : checks_) {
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
  bool accepts_ = false;
  std::string folder_ = "locogym-regress";
  std::vector<results::Check> checks_;
};

const Offer<RegressCommand> kRegress(54);

}  // namespace
}  // namespace locogym::cli
