#include "harness/cli/board_text.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "harness/base/table.hpp"
#include "results/scoring/score_json.hpp"

namespace locogym::cli {
namespace {

using results::Board;
using results::Result;
using results::Standing;

std::string submitter_cell(const results::Entrant& entrant) {
  if (!entrant.versions) return "baseline";
  return fmt::format("{}{} version{}", entrant.author ? *entrant.author + ", " : "", *entrant.versions,
                     entrant.versions == 1 ? "" : "s");
}

std::string name_cell(const results::Entrant& entrant) {
  return entrant.name + (entrant.is_untuned ? " (untuned)" : "") + (entrant.outdated ? " (outdated)" : "");
}

std::string speedup_cell(const Standing& entry) {
  return entry.speedup ? fmt::format("{:.2f}×", entry.speedup->mean) : "-";
}

Table table_of(const Board& board) {
  const bool has_submissions = std::ranges::any_of(
      board.entries, [](const Standing& entry) { return entry.entrant.versions.has_value(); });
  std::vector<Column> columns{{"rank"},
                              {"entry"},
                              {"optimizer"},
                              {"simulated time to target", true},
                              {"speed-up", true},
                              {"final loss", true},
                              {"bytes", true},
                              {"Pareto"},
                              {"bytes to target", true},
                              {"wall samples/s", true},
                              {"own CPU", true}};
  const bool is_live = board.suite.is_live();
  if (is_live) columns.push_back({"goodput", true});
  if (has_submissions) columns.push_back({"submitted"});
  if (board.failed_hurdles) columns.push_back({"hurdles"});
  Table table(columns);
  for (const Standing& entry : board.entries) {
    const results::Figures& figures = entry.figures;
    std::vector<std::string> row{
        rank_cell(entry),
        name_cell(entry.entrant),
        entry.entrant.optimizer.value_or("-"),
        time_cell(entry),
        speedup_cell(entry),
        loss_cell(entry),
        estimate_cell(figures.bytes, format_bytes),
        entry.pareto ? "yes" : "",
        estimate_cell(figures.bytes_to_target, format_bytes),
        estimate_cell(figures.samples_per_second, [](double rate) { return fmt::format("{:.0f}", rate); }),
        figures.strategy_cost ? fmt::format("{:.2f}×", *figures.strategy_cost) : "-"};
    if (is_live) row.push_back(goodput_cell(entry));
    if (has_submissions) row.push_back(submitter_cell(entry.entrant));
    if (board.failed_hurdles) {
      const std::vector<std::string>& failed = board.failed_hurdles->at(entry.given_place);
      row.push_back(failed.empty() ? "pass" : fmt::format("fail: {}", fmt::join(failed, ", ")));
    }
    table.add_row(std::move(row));
  }
  return table;
}

std::string heading_of(const Board& board) {
  std::vector<std::string> targets;
  targets.reserve(board.suite.workloads.size());
  for (const results::SuiteWorkload& workload : board.suite.workloads)
    targets.push_back(
        fmt::format("{} on {}{}{}", workload.target_loss, workload.name,
                    workload.budget_seconds ? fmt::format(" within {:g} s", *workload.budget_seconds) : "",
                    workload.target_is_measured ? "" : " (unmeasured)"));
  return printable(fmt::format(
      "Suite {}, version {}{}; network {}; {} {}seeds; target loss {}.{}", board.suite.name,
      board.suite.version, board.division.empty() ? "" : ", division " + board.division, board.network.name,
      board.suite.seeds.size(), board.has_secret ? "secret " : "", fmt::join(targets, ", "),
      targets.size() > 1 ? " Figures are geometric means over the workloads." : ""));
}

std::vector<std::string> marks_of(const Board& board) {
  const auto line = [](std::string_view title, const std::optional<Standing>& mark) {
    if (!mark) return fmt::format("{}: no such baseline has results.", title);
    return printable(
        fmt::format("{}: {}, {}{}.", title, shortened(name_cell(mark->entrant), 100), time_cell(*mark),
                    mark->speedup && !mark->is_silent ? ", a speed-up of " + speedup_cell(*mark) : ""));
  };
  std::vector<std::string> lines{line("Best silent entry", board.marks.silent)};
  if (!board.suite.is_live())
    lines.push_back(line("Best all-reduce on a free network", board.marks.free_allreduce));
  return lines;
}

std::string key_of(const Board& board) {
  const bool is_live = board.suite.is_live();
  return fmt::format(
      "Intervals are 95% over seeds. ≈: paired seeds cannot tell it from the next entry. Speed-up: over the "
      "best\n"
      "silent entry. Final loss and bytes are after the suite's {}, and bytes include the final merge. Own "
      "CPU:\n"
      "the strategy's over the model's.{}",
      is_live ? "duration" : "steps",
      is_live ? " Goodput: the share of the nodes' time that went into whole steps." : "");
}

std::vector<std::string> remarks_on_board(const Board& board) {
  std::vector<std::string> remarks = remarks_on(board.entries);
  if (std::ranges::count(board.entries, Result::incomplete, &Standing::result) > 0)
    remarks.emplace_back("Some entries lack runs, which counts as a miss. locogym evaluate makes them.");
  for (const Standing& entry : board.entries) {
    if (!entry.figures.strategy_off_device) continue;
    remarks.push_back(printable(
        fmt::format("{}: its strategy ran on the CPU beside a model on a GPU. Such runs have no own CPU, and "
                    "the suite's cap does not apply to them.",
                    shortened(entry.entrant.name, 100))));
  }
  return remarks;
}

}  // namespace

std::string rank_cell(const Standing& entry) {
  return entry.rank ? fmt::format("{}{}", *entry.rank, entry.tied_with_next == true ? " ≈" : "") : "-";
}

std::string time_cell(const Standing& entry) {
  if (entry.result == Result::incomplete) return "not evaluated";
  if (entry.result == Result::undecided) return "too early to tell";
  if (entry.result == Result::missed && entry.seeds_reached > 0)
    return fmt::format("missed in {} of {} seeds", std::ssize(entry.seeds) - *entry.seeds_reached,
                       entry.seeds.size());
  if (const auto& loss = entry.figures.loss_at_budget) return fmt::format("missed, at {:.3f}", loss->mean);
  if (!entry.figures.seconds_to_target) return std::string(status_of(entry));
  const auto [mean, low, high] = *entry.figures.seconds_to_target;
  const int decimals = mean >= 100 ? 0 : mean >= 10 ? 1 : mean >= 1 ? 2 : 3;
  if (std::isnan(low)) return fmt::format("{:.{}f} s", mean, decimals);
  return fmt::format("{1:.{0}f} s ({2:.{0}f}–{3:.{0}f})", decimals, mean, low, high);
}

std::string estimate_cell(const std::optional<results::Estimate>& estimate, std::string (*spell)(double)) {
  if (!estimate) return "-";
  const double reach = estimate->high - estimate->mean;
  return spell(estimate->mean) + (reach > 0 ? " ±" + spell(reach) : "");
}

std::string goodput_cell(const Standing& entry) {
  if (!entry.figures.goodput) return "-";
  const auto [mean, low, high] = *entry.figures.goodput;
  const std::string interval =
      high > mean ? fmt::format(" ({:.0f}–{:.0f})", 100 * std::max(0.0, low), 100 * std::min(1.0, high)) : "";
  return fmt::format("{:.0f}%{}", 100 * mean, interval);
}

std::string loss_cell(const Standing& entry) {
  return estimate_cell(entry.figures.final_loss, [](double loss) { return fmt::format("{:.3f}", loss); });
}

std::vector<std::string> remarks_on(std::span<const Standing> entries) {
  std::vector<std::string> remarks;
  for (const Standing& entry : entries) {
    const std::string name = shortened(printable(entry.entrant.name), 100);
    if (entry.result == Result::failed || entry.result == Result::undecided)
      remarks.push_back(fmt::format("{}: {}", name, shortened(printable(entry.reason), 400)));
    if (entry.entrant.outdated)
      remarks.push_back(
          fmt::format("{} is outdated: it {}.", name, shortened(printable(*entry.entrant.outdated), 400)));
  }
  return remarks;
}

std::string board_table(const Board& board) {
  std::string text = fmt::format("{}\n{}\n\n{}\n{}\n", heading_of(board), fmt::join(marks_of(board), "\n"),
                                 table_of(board).text(), key_of(board));
  for (const std::string& remark : remarks_on_board(board)) text += remark + "\n";
  return text;
}

std::string evaluation_text(Board board, const std::vector<std::string>& asked_for) {
  const size_t left_out =
      std::erase_if(board.entries, [](const Standing& entry) { return entry.result == Result::incomplete; });
  std::string text = board_table(board);
  if (left_out > 0) text += fmt::format("Without names, this command runs the other {} too.\n", left_out);
  for (const Standing& entry : board.entries) {
    if (!entry.rank || std::ranges::count(asked_for, entry.entrant.name) == 0) continue;
    text += printable(fmt::format("{} takes place {} of the {} evaluated.",
                                  shortened(entry.entrant.name, 100), *entry.rank, board.entries.size())) +
            "\n";
  }
  return text;
}

std::string board_markdown(const Board& board) {
  std::string text = markdown_text(heading_of(board)) + "\n\n";
  for (const std::string& mark : marks_of(board)) text += fmt::format("- {}\n", markdown_text(mark));
  text += fmt::format("\n{}\n{}\n", table_of(board).markdown(), key_of(board));
  const char* gap = "\n";
  for (const std::string& remark : remarks_on_board(board))
    text += fmt::format("{}- {}\n", std::exchange(gap, ""), markdown_text(remark));
  return text;
}

// The columns are the keys of the JSON.
std::string board_csv(const Board& board) {
  constexpr std::array kEstimates{"seconds_to_target", "final_loss",         "bytes",
                                  "bytes_to_target",   "samples_per_second", "sim_seconds",
                                  "speedup",           "loss_at_budget",     "goodput"};
  std::string text;
  const Json whole = json_of(board);
  for (const Json& entry : whole["entries"]) {
    Json row{
        {"suite", board.suite.name}, {"suite_version", board.suite.version}, {"network", board.network.name}};
    for (const auto& [key, value] : entry.items()) {
      if (std::ranges::find(kEstimates, key) != kEstimates.end()) {
        row[key] = value.is_null() ? value : value["mean"];
        row[key + "_low"] = value.is_null() ? value : value["low"];
        row[key + "_high"] = value.is_null() ? value : value["high"];
      } else if (key != "workloads") {
        row[key] = value.is_string() ? Json(printable(value.get<std::string>())) : value;
      }
    }
    Json names = Json::array();
    for (const auto& [key, value] : row.items()) names.push_back(key);
    text += (text.empty() ? csv_line(names) : "") + csv_line(row);
  }
  return text;
}

}  // namespace locogym::cli
