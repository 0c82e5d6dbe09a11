#include <fmt/format.h>
#include <fmt/ranges.h>

#include "harness/base/signals.hpp"
#include "harness/base/table.hpp"
#include "harness/cli/output.hpp"
#include "harness/cli/report.hpp"
#include "harness/cli/run_flags.hpp"
#include "harness/run/run.hpp"
#include "harness/studies/child_run.hpp"
#include "harness/studies/search_space.hpp"
#include "harness/studies/suite_input.hpp"
#include "results/scoring/stored_run.hpp"

namespace locogym::cli {
namespace {

// One point of the sweep, checked and ready to run.
struct SweepTrial {
  SweepPoint point;
  Json request;
  results::RunDescription description;
  std::optional<Network> network;
};

// An earlier run with the same outcome. One that failed may have done so by chance, and does not count.
std::optional<int64_t> earlier_run(results::Store& store, const results::RunDescription& description) {
  const Json id = store.database().value(
      "SELECT max(id) FROM runs WHERE config = ? AND data_hash = ? AND plugin_hash = ? "
      "AND json_extract(environment, '$.model_hash') = ? AND status IN ('finished', 'diverged')",
      {dump(description.config), description.data_hash, description.plugin_hash,
       description.environment.value("model_hash", "")});
  return id.is_null() ? std::nullopt : std::optional(id.get<int64_t>());
}

// The soonest to the target; if none reached it, the lowest final loss. Null if none finished.
Json best_of(const Json& rows) {
  const auto score = [](const Json& row) {
    const auto figure = [&](const char* key) {
      return row[key].is_null() ? HUGE_VAL : row[key].get<double>();
    };
    return std::pair(figure("seconds_to_target"), figure("val_loss"));
  };
  const auto best = std::ranges::min_element(rows, {}, score);
  return best == rows.end() || (*best)["val_loss"].is_null() ? Json() : Json(best - rows.begin());
}

std::string sweep_table(const Json& sweep) {
  const Json& rows = sweep["trials"];
  if (rows.empty()) return "";
  const bool is_priced = !rows.front()["network"].is_null();
  const bool has_target = !sweep["target_loss"].is_null();
  const auto seconds = [](const Json& value) {
    return value.is_null() ? "-" : format_precise_seconds(value);
  };
  std::vector<Column> columns{{"run", true}};
  for (const auto& [key, value] : rows.front()["values"].items()) columns.push_back({key});
  columns.insert(columns.end(), {{"status"}, {"val loss", true}, {"node 0 loss", true}, {"sent", true}});
  if (is_priced) columns.push_back({"simulated time", true});
  if (has_target) columns.push_back({"to target", true});
  columns.push_back({""});
  Table table(columns);
  for (size_t index = 0; index < rows.size(); ++index) {
    const Json& row = rows[index];
    std::vector<std::string> cells{format_fixed(row["id"], 0)};
    for (const Json& value : row["values"]) cells.push_back(value);
    cells.insert(cells.end(),
                 {row["status"], format_fixed(row["val_loss"], 4), format_fixed(row["node0_loss"], 4),
                  row["wire_bytes"].is_null() ? "-" : format_bytes(row["wire_bytes"])});
    if (is_priced) cells.push_back(seconds(row["sim_seconds"]));
    if (has_target) cells.push_back(seconds(row["seconds_to_target"]));
    cells.emplace_back(sweep["best"] == index ? "best" : "");
    table.add_row(std::move(cells));
  }
  return table.text();
}

class SweepCommand final : public Subcommand {
 public:
  explicit SweepCommand(CLI::App& program)
      : Subcommand(program, "sweep", "Search over options, by grid or at random; run it again to carry on"),
        flags_(app(), {"label"}) {
    app()
        .add_option("--vary", axes_,
                    "a setting such as nodes, or an option such as strategy.H, with its values")
        ->type_name("KEY=a,b,c|KEY=[log:]LOW..HIGH")
        ->required();
    CLI::Option* trials =
        app().add_option("--trials", count_, "try this many points at random, not the grid");
    trials->check(CLI::Range(1, SearchSpace::kMostPoints));
    app()
        .add_option("--search-seed", search_seed_, "chooses those points [0]")
        ->type_name("N")
        ->needs(trials);
    CLI::Option* suite =
        app().add_option("--suite", suite_, "start from its settings, target and tuning seed");
    suite->type_name("SUITE");
    app().add_option("--workload", workload_, "which of the suite's")->type_name("NAME")->needs(suite);
    app().add_option("--target-loss", target_, "rank by simulated time to this loss")->type_name("LOSS");
    CLI::Option* out = app().add_option("--out", folder_, "where to write the plot")->type_name("FOLDER");
    out->capture_default_str();
    app().add_flag("--no-report", skips_report_, "print the table only")->excludes(out);
    app().footer("Example:\n  locogym sweep --strategy diloco --vary strategy.H=10,30 --vary nodes=2,4,8");
  }

  int run() override {
    const std::vector<SweepTrial> trials = plan();
    results::Store store = results::Store::open_or_create(database());
    Json rows = Json::array();
    int status = kDone;
    for (const SweepTrial& trial : trials) {
      std::optional<int64_t> id = earlier_run(store, trial.description);
      if (!id) {
        const ChildRun child = run_in_child(store, trial.request, ChildMessages::kept);
        id = child.id;
        print_message(fmt::format("[{}/{}] {}: {}", rows.size() + 1, trials.size(), trial.description.label,
                                  outcome_of(child, id ? store.run(*id) : Json())));
      }
      rows.push_back(row_of(store, trial, id));
      // A search is expected to find settings that diverge.
      if (rows.back()["status"] != "finished" && rows.back()["status"] != "diverged") status = kFailed;
      if (catch_interrupts()) break;
    }
    const Json sweep{
        {"target_loss", target_ ? Json(*target_) : Json()}, {"best", best_of(rows)}, {"trials", rows}};
    wants_json() ? print_json(sweep) : print_result(sweep_table(sweep));
    if (catch_interrupts()) return kFailed;
    if (!skips_report_) print_message("plot: " + draw_page(store, folder_, {{"sweep", sweep}}).string());
    return sweep["best"].is_null() ? kFailed : status;
  }

 private:
  std::vector<SweepTrial> plan() {
    const SearchSpace space(axes_);
    const Json flags = flags_.request();
    Json base = Json::object();
    std::optional<results::Suite> suite;
    if (!suite_.empty()) {
      suite = open_suite(suite_, remembered_suites(database()));
      base = workload_of(*suite).settings;
      base["seed"] = suite->tuning_seed;
      if (!target_) target_ = workload_of(*suite).target_loss;
    }
    base.update(flags);
    if (target_ && !std::isfinite(*target_)) throw UsageError("--target-loss needs a finite number");

    std::vector<SweepTrial> trials;
    std::map<std::string, std::string> labels_by_outcome;
    for (const SweepPoint& point : count_ ? space.sample(*count_, search_seed_) : space.grid()) {
      Json request = request_at(base, point);
      std::vector<std::string> words;
      for (const auto& [key, value] : point) {
        if (flags.contains(key)) throw UsageError(fmt::format("'{}' is both set and varied; keep one", key));
        words.push_back(fmt::format("{}={}", key, value));
      }
      const RunConfig unlabelled(request);
      request["label"] = fmt::format("{} {}", unlabelled.strategy.name, fmt::join(words, " "));
      const PreparedRun prepared{RunConfig(request)};
      std::optional<Network> network = results::Pricing(unlabelled.network).network();
      if (suite) network = workload_of(*suite).priced_on(network.value_or(suite->network));
      if (network) {
        static_cast<void>(network->fixed_step(unlabelled.nodes,
                                              prepared.description().environment.value("step_flops", 0.0)));
      } else if (target_) {
        throw UsageError("--target-loss ranks by simulated time, so it needs --network or --suite");
      }
      const results::RunDescription& run = prepared.description();
      const auto [twin, is_new] =
          labels_by_outcome.emplace(dump({run.config, run.plugin_hash, unlabelled.network}), run.label);
      if (!is_new) {
        throw UsageError(fmt::format("'{}' and '{}' would give the same result; vary only what changes it",
                                     twin->second, run.label));
      }
      trials.push_back({point, std::move(request), prepared.description(), std::move(network)});
    }
    return trials;
  }

  [[nodiscard]] const results::SuiteWorkload& workload_of(const results::Suite& suite) const {
    std::vector<std::string> names;
    for (const results::SuiteWorkload& workload : suite.workloads) {
      if (workload.name == workload_ || (workload_.empty() && suite.workloads.size() == 1)) return workload;
      names.push_back(workload.name);
    }
    throw UsageError(fmt::format("name a workload of suite '{}' with --workload. {}", suite.name,
                                 suggest(workload_, names)));
  }

  Json row_of(results::Store& store, const SweepTrial& trial, std::optional<int64_t> id) const {
    Json row{{"values", Json::object()},
             {"strategy", RunConfig(trial.request).strategy.text()},
             {"network", trial.network ? Json(trial.network->name) : Json()}};
    for (const auto& [key, value] : trial.point) row["values"][key] = value;
    Json run = id ? store.run(*id) : Json{{"status", "failed"}};
    if (trial.network && run["status"] == "finished") {
      const results::StoredRun stored(store, *id);
      const Timeline timeline = stored.timeline(*trial.network);
      run["sim_seconds"] = timeline.seconds();
      const auto crossing = target_ ? stored.crossing(*target_, timeline, *trial.network) : std::nullopt;
      if (crossing) run["seconds_to_target"] = crossing->seconds;
    }
    for (const char* key :
         {"id", "status", "val_loss", "node0_loss", "wire_bytes", "sim_seconds", "seconds_to_target"}) {
      row[key] = run[key];
    }
    return row;
  }

  RunFlags flags_;
  std::vector<std::string> axes_;
  std::optional<int> count_;
  uint64_t search_seed_ = 0;
  std::string suite_;
  std::string workload_;
  std::optional<double> target_;
  std::string folder_ = "locogym-sweep";
  bool skips_report_ = false;
};

const Offer<SweepCommand> kSweep(12);

}  // namespace
}  // namespace locogym::cli
