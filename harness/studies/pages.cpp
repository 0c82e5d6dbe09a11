#include "harness/studies/pages.hpp"

#include <fmt/format.h>

#include "harness/base/driver.hpp"
#include "harness/base/exit_status.hpp"
#include "harness/base/installation.hpp"
#include "harness/base/messages.hpp"
#include "harness/studies/suite_input.hpp"
#include "results/scoring/score_json.hpp"

namespace locogym {
namespace {

// `content` is what plotting/locogym_plots/content.py reads. All scores are in it: the package computes none.
std::filesystem::path draw_page(const std::filesystem::path& database, const std::filesystem::path& folder,
                                const Json& content) {
  if (is_driven()) {  // which draws for itself, when its user asks
    tell_driver("page", {{"content", content}});
    return {};
  }
  const TemporaryFolder scratch;
  const std::string content_file = scratch.write("content.json", dump(content));
  // -P keeps the working folder's files from shadowing modules.
  const Command command{
      .arguments = {Installation::python(), "-P", "-B", "-m", "locogym_plots", "--db=" + database.string(),
                    "--out=" + folder.string(), "--content=" + content_file},
      .environment = {{"PYTHONPATH", Installation::python_packages()}}};
  const Exit exit = wait_for_exit(spawn(command));
  if (exit.status == kBadInput) throw UsageError("no report was written");
  if (!exit.succeeded()) {
    throw std::runtime_error(fmt::format(
        "no report was written: '{}' {}. It needs matplotlib; LOCOGYM_PYTHON names another Python.",
        command.arguments.front(), exit.describe()));
  }
  return folder / "index.html";
}

Json content_of_runs(results::Store& store, const std::vector<int64_t>& runs,
                     const results::Pricing& pricing) {
  Json content{{"runs", runs}};
  if (!pricing.network()) return content;
  content["network"] = pricing.network()->name;
  if (pricing.target_loss()) content["target_loss"] = *pricing.target_loss();
  int elsewhere = 0;
  for (const int64_t id : runs) {
    const results::StoredRun run(store, id);
    if (run.own_network() && !run.own_network()->is_same_as(*pricing.network())) {
      ++elsewhere;
    } else {
      content["timings"].push_back(json_of(pricing.timing(run)));
    }
  }
  if (elsewhere > 0)
    print_warning(
        fmt::format("live runs are shown on their own networks; that concerns {} of these", elsewhere));
  return content;
}

}  // namespace

std::filesystem::path draw_report(const std::filesystem::path& database, const std::filesystem::path& folder,
                                  const ReportRequest& request) {
  const results::Pricing pricing(request.board.network);
  results::Store store = results::Store::open(database);
  BoardRequest board = request.board;
  board.detail = results::BoardDetail::figures;
  const bool draws_all = board.suite.empty() && request.runs.empty();
  Json content = content_of_runs(store, draws_all ? store.runs_of_no_suite() : request.runs, pricing);
  if (!board.suite.empty()) content["boards"].push_back(json_of(read_board(store, board)));
  for (const Json& definition : draws_all ? results::Trials(store).remembered_suites() : Json::array()) {
    const results::Suite suite = suite_from(definition, "an evaluated suite");
    BoardRequest own = board;
    if (suite.is_live() && !std::exchange(own.network, "").empty())
      print_warning(
          fmt::format("suite '{}' is on the live clock, and is shown on its own network", suite.name));
    content["boards"].push_back(json_of(read_board(store, suite, own)));
  }
  return draw_page(database, folder, content);
}

std::filesystem::path draw_comparison(const std::filesystem::path& database,
                                      const std::filesystem::path& folder, const Comparison& comparison,
                                      bool is_pooled) {
  if (is_pooled) {
    Json pooled = json_of(comparison, results::BoardDetail::figures);
    const int freedom = static_cast<int>(comparison.seeds.size()) - 1;
    pooled["t95"] = freedom > 0 ? Json(results::student_t95(freedom)) : Json();
    return draw_page(database, folder, {{"comparison", pooled}});
  }
  std::vector<int64_t> ids;
  Json labels = Json::object();
  for (const Json& run : comparison.runs) {
    if (run["status"] == "outdated" || labels.contains(run["id"].dump())) continue;
    labels[run["id"].dump()] = run["label"];
    ids.push_back(run["id"]);
  }
  results::Store store = results::Store::open(database);
  Json content = content_of_runs(store, ids, comparison.pricing);
  content["labels"] = labels;
  return draw_page(database, folder, content);
}

std::filesystem::path draw_sweep(const std::filesystem::path& database, const std::filesystem::path& folder,
                                 const Sweep& sweep) {
  return draw_page(database, folder, {{"sweep", json_of(sweep)}});
}

std::filesystem::path draw_history(const std::filesystem::path& database, const std::filesystem::path& folder,
                                   const Json& rows) {
  return draw_page(database, folder, {{"history", rows}});
}

}  // namespace locogym
