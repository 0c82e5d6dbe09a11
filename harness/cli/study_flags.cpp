#include "harness/cli/study_flags.hpp"

#include "harness/base/driver.hpp"
#include "harness/base/messages.hpp"

namespace locogym::cli {
namespace {

// CLI11 would take an empty value, as from an unset shell variable, for no flag at all.
std::string refuse_empty(const std::string& value) {
  return value.empty() ? "it is empty; give a number" : "";
}

}  // namespace

void announce_page(const std::string& kind, const std::filesystem::path& page) {
  if (!is_driven()) print_message(kind + ": " + page.string());
}

void add_pool_flags(CLI::App& app, PoolSettings& pool) {
  app.add_option("--jobs", pool.jobs, "runs at a time; by default as many as the cores and memory hold")
      ->type_name("N")
      ->check(refuse_empty)
      ->check(CLI::Range(1, 4096).description(""));
  app.add_flag("--again", pool.again, "run even what the database has results for");
}

void add_pooling_flags(CLI::App& app, std::optional<int>& seeds, std::optional<double>& target_loss) {
  app.add_option("--seeds", seeds,
                 "run each on N seeds, from --seed upwards, and pool them into 95% intervals")
      ->type_name("N")
      ->check(refuse_empty)
      ->check(CLI::Range(1, 1000).description(""));
  app.add_option("--target-loss", target_loss, "rank by simulated time to this loss")
      ->type_name("LOSS")
      ->check(refuse_empty);
}

void add_report_flags(CLI::App& app, std::string& folder, bool& skips_report) {
  CLI::Option* out = app.add_option("--out", folder, "where to write the report")
                         ->type_name("FOLDER")
                         ->capture_default_str();
  app.add_flag("--no-report", skips_report, "print the table only")->excludes(out);
}

std::vector<CLI::Option*> add_board_flags(CLI::App& app, BoardRequest& board) {
  return {app.add_option("--target-loss", board.target_losses,
                         "score the stored curves by this target; once for each of several workloads")
              ->type_name("[WORKLOAD=]LOSS")
              ->allow_extra_args(false),
          app.add_option("--budget", board.budgets, "and allow them this much simulated time, such as 600s")
              ->type_name("[WORKLOAD=]TIME")
              ->allow_extra_args(false),
          app.add_option("--division", board.division,
                         "rank only the entries with this optimizer, such as adamw or muon")
              ->type_name("OPTIMIZER")
              ->check([](const std::string& name) {
                return name.empty() ? "it is empty; name an optimizer" : "";
              })};
}

}  // namespace locogym::cli
