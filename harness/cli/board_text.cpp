#include "harness/cli/board_text.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "harness/base/table.hpp"

namespace locogym::cli {
namespace {

constexpr std::array kEstimates{"seconds_to_target", "final_loss", "bytes", "bytes_to_target",
                                "samples_per_second"};

std::string with_error(const Json& estimate, std::string (*spell)(double)) {
  if (estimate.is_null()) return "-";
  const double reach = estimate["high"].get<double>() - estimate["mean"].get<double>();
  return spell(estimate["mean"]) + (reach > 0 ? " ±" + spell(reach) : "");
}

bool lacks_runs(const Json& entry) { return entry["rank"].is_null() && entry["status"] == "missed"; }

std::string time_cell(const Json& entry) {
  if (lacks_runs(entry)) return "not evaluated";
  const Json& time = entry["seconds_to_target"];
  if (time.is_null()) return entry["status"];
  const int decimals = time["mean"] >= 100 ? 0 : time["mean"] >= 10 ? 1 : time["mean"] >= 1 ? 2 : 3;
  return fmt::format("{} s ({}–{})", format_fixed(time["mean"], decimals),
                     format_fixed(time["low"], decimals), format_fixed(time["high"], decimals));
}

std::string submitter_cell(const Json& entry) {
  if (entry["kind"] == "baseline") return "baseline";
  return fmt::format("{}{} version{}",
                     entry["author"].is_string() ? entry["author"].get<std::string>() + ", " : "",
                     entry["versions"].dump(), entry["versions"] == 1 ? "" : "s");
}

std::string hurdle_cell(const Json& entry) {
  if (entry["passed"] == true) return "pass";
  return fmt::format("fail: {}", fmt::join(entry["failed_hurdles"].get<std::vector<std::string>>(), ", "));
}

Table table_of(const Json& board) {
  const Json& entries = board["entries"];
  const bool has_submissions =
      std::ranges::any_of(entries, [](const Json& entry) { return entry["kind"] == "submission"; });
  const bool has_hurdles = !entries.empty() && entries.front().contains("passed");
  std::vector<Column> columns{
      {"rank"},         {"entry"},  {"simulated time to target", true}, {"final loss", true},
      {"bytes", true},  {"Pareto"}, {"bytes to target", true},          {"wall samples/s", true},
      {"own CPU", true}};
  if (has_submissions) columns.push_back({"submitted"});
  if (has_hurdles) columns.push_back({"hurdles"});
  Table table(columns);
  for (const Json& entry : entries) {
    std::vector<std::string> row{
        format_fixed(entry["rank"], 0) + (entry["tied_with_next"] == true ? " ≈" : ""),
        entry["name"],
        time_cell(entry),
        with_error(entry["final_loss"], [](double loss) { return fmt::format("{:.3f}", loss); }),
        with_error(entry["bytes"], format_bytes),
        entry["pareto"] == true ? "yes" : "",
        with_error(entry["bytes_to_target"], format_bytes),
        with_error(entry["samples_per_second"], [](double rate) { return fmt::format("{:.0f}", rate); }),
        format_fixed(entry["strategy_cost"], 2) + (entry["strategy_cost"].is_null() ? "" : "×")};
    if (has_submissions) row.push_back(submitter_cell(entry));
    if (has_hurdles) row.push_back(hurdle_cell(entry));
    table.add_row(std::move(row));
  }
  return table;
}

std::string heading_of(const Json& board) {
  std::vector<std::string> targets;
  for (const Json& workload : board["workloads"]) {
    targets.push_back(fmt::format("{} on {}{}", workload["target_loss"].get<double>(),
                                  workload["name"].get<std::string>(),
                                  workload["target_measured"] == true ? "" : " (unmeasured)"));
  }
  return printable(fmt::format("Suite {}, version {}; network {}; {} {}seeds; target loss {}.{}",
                               board["suite"].get<std::string>(), board["suite_version"].dump(),
                               board["network"].get<std::string>(), board["seeds"].dump(),
                               board["has_secret"] == true ? "secret " : "", fmt::join(targets, ", "),
                               targets.size() > 1 ? " Figures are geometric means over the workloads." : ""));
}

constexpr std::string_view kBoardKey =
    "Intervals are 95% over seeds. ≈: paired seeds cannot tell it from the next entry. Bytes include the\n"
    "final merge. Own CPU: the strategy's over the model's.";

// Why entries have no rank.
std::vector<std::string> reasons_of(const Json& board) {
  constexpr size_t kLongestReason = 400;
  std::vector<std::string> reasons;
  for (const Json& entry : board["entries"]) {
    if (entry["status"] != "failed") continue;
    const std::string reason = entry["reason"];
    reasons.push_back(
        printable(fmt::format("{}: {}{}", entry["name"].get<std::string>(), reason.substr(0, kLongestReason),
                              reason.size() > kLongestReason ? "..." : "")));
  }
  if (std::ranges::any_of(board["entries"], lacks_runs))
    reasons.emplace_back("Some entries lack runs, which counts as a miss. locogym evaluate makes them.");
  return reasons;
}

}  // namespace

std::string board_table(const Json& board) {
  std::string text = fmt::format("{}\n\n{}\n{}\n", heading_of(board), table_of(board).text(), kBoardKey);
  for (const std::string& reason : reasons_of(board)) text += reason + "\n";
  return text;
}

std::string board_markdown(const Json& board) {
  std::string text =
      fmt::format("{}\n\n{}\n{}\n", markdown_text(heading_of(board)), table_of(board).markdown(), kBoardKey);
  const char* gap = "\n";
  for (const std::string& reason : reasons_of(board)) {
    text += fmt::format("{}- {}\n", std::exchange(gap, ""), markdown_text(reason));
  }
  return text;
}

std::string board_csv(const Json& board) {
  std::string text;
  for (const Json& entry : board["entries"]) {
    Json row{
        {"suite", board["suite"]}, {"suite_version", board["suite_version"]}, {"network", board["network"]}};
    for (const auto& [key, value] : entry.items()) {
      if (std::ranges::find(kEstimates, key) != kEstimates.end()) {
        row[key] = value.is_null() ? value : value["mean"];
        row[key + "_low"] = value.is_null() ? value : value["low"];
        row[key + "_high"] = value.is_null() ? value : value["high"];
      } else if (key != "workloads") {
        row[key] = value;
      }
    }
    Json names = Json::array();
    for (auto& [key, value] : row.items()) {
      names.push_back(key);
      if (value.is_string()) value = printable(value.get<std::string>());
    }
    text += (text.empty() ? csv_line(names) : "") + csv_line(row);
  }
  return text;
}

}  // namespace locogym::cli
