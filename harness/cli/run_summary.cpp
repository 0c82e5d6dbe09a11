#include "harness/cli/run_summary.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "harness/base/json_input.hpp"
#include "harness/base/table.hpp"

namespace locogym::cli {
namespace {

std::string text_of(const Json& value) {
  if (value.is_null()) return "-";
  return value.is_string() ? value.get<std::string>() : dump(value);
}

std::string bytes_of(const Json& value) { return value.is_null() ? "-" : format_bytes(value.get<double>()); }

std::string percent_of(const Json& share) {
  return share.is_null() ? "-" : fmt::format("{:.2f}%", 100 * share.get<double>());
}

std::string time_to_target_of(const Json& run) {
  if (run["status"] != "finished") return "-";
  return run["seconds_to_target"].is_null() ? "missed" : format_precise_seconds(run["seconds_to_target"]);
}

std::string steps_of(const Json& run) {
  constexpr size_t kMostListed = 16;
  if (!run.contains("steps_by_node")) {
    return fmt::format("{} {} {}", text_of(run["steps"]),
                       run["steps"] > run["planned_steps"] ? "with overtime after" : "of",
                       text_of(run["planned_steps"]));
  }
  const auto steps = run["steps_by_node"].get<std::vector<int64_t>>();
  const auto [fewest, most] = std::ranges::minmax(steps);
  if (fewest == most) return fmt::format("{} each", most);
  return steps.size() <= kMostListed ? fmt::to_string(fmt::join(steps, ", "))
                                     : fmt::format("{} to {} each", fewest, most);
}

std::string field(std::string_view name, std::string_view value) {
  return fmt::format("  {:<16} {}\n", name, printable(value));
}

std::string losses_by_domain(const Json& losses) {
  constexpr size_t kMostShown = 12;
  std::vector<std::string> shown;
  for (const auto& [name, loss] : losses.items()) {
    if (shown.size() < kMostShown)
      shown.push_back(fmt::format("{} {}", shortened(name, 30), format_fixed(loss, 3)));
  }
  if (losses.size() > kMostShown)
    shown.push_back(fmt::format("and {} more, which --json gives", losses.size() - kMostShown));
  return fmt::to_string(fmt::join(shown, ", "));
}

}  // namespace

std::string run_table(const Json& runs, bool with_workload) {
  const bool with_accuracy =
      std::ranges::any_of(runs, [](const Json& run) { return !run["val_accuracy"].is_null(); });
  std::vector<Column> columns{{"id", true}, {"strategy"}, {"status"}};
  if (with_workload) columns.insert(columns.end(), {{"model"}, {"nodes", true}, {"seed", true}});
  columns.insert(columns.end(), {{"steps", true}, {"val loss", true}});
  if (with_accuracy) columns.push_back({"accuracy", true});
  columns.insert(
      columns.end(),
      {{"node 0 loss", true}, {"sent", true}, {"merge", true}, {"ms/step", true}, {"wall time", true}});
  const auto any_has = [&](const char* key) {
    return std::ranges::any_of(runs, [&](const Json& run) { return run.contains(key); });
  };
  const bool is_priced = any_has("sim_seconds");
  if (is_priced) columns.push_back({"simulated time", true});
  const bool has_goodput = any_has("goodput");
  if (has_goodput) columns.push_back({"goodput", true});
  const bool has_target = !runs.empty() && runs.front().contains("target_loss");
  if (has_target) columns.push_back({"to target", true});
  Table table(columns);
  for (const Json& run : runs) {
    std::vector<std::string> row{text_of(run["id"]), text_of(run["label"]), text_of(run["status"])};
    if (with_workload)
      row.insert(row.end(), {text_of(run["model"]), text_of(run["nodes"]), text_of(run["seed"])});
    row.insert(row.end(), {text_of(run["steps"]), format_fixed(run["val_loss"], 4)});
    if (with_accuracy) row.push_back(percent_of(run["val_accuracy"]));
    row.insert(row.end(),
               {format_fixed(run["node0_loss"], 4), bytes_of(run["wire_bytes"]), bytes_of(run["merge_bytes"]),
                format_fixed(run["step_ms"], 1), format_seconds(run["wall_seconds"].get<double>())});
    if (is_priced)
      row.push_back(run.contains("sim_seconds") ? format_precise_seconds(run["sim_seconds"]) : "-");
    if (has_goodput) row.push_back(percent_of(run.value("goodput", Json())));
    if (has_target) row.push_back(time_to_target_of(run));
    table.add_row(std::move(row));
  }
  return table.text();
}

std::string run_summary(const Json& run) {
  std::string text = fmt::format("run {}: {}, {}\n", text_of(run["id"]), printable(text_of(run["label"])),
                                 text_of(run["status"]));
  text +=
      field("steps", fmt::format("{}, on {} nodes of {} ({} parameters)", steps_of(run),
                                 text_of(run["nodes"]), text_of(run["model"]), text_of(run["parameters"])));
  if (!run["val_loss"].is_null()) {
    // A server's weights differ from the nodes', and need no merge.
    const bool is_servers = run["merge_bytes"] == 0 && run["val_loss"] != run["node0_loss"];
    const bool is_outer = run["config"].value("/strategy/options/score"_json_pointer, Json()) == "outer";
    const char* scored = is_servers ? "the server's weights"
                         : is_outer ? "the outer weights"
                                    : "the mean replica";
    text += field("validation loss", fmt::format("{} for {}, {} for node 0", format_fixed(run["val_loss"], 4),
                                                 scored, format_fixed(run["node0_loss"], 4)));
  }
  if (run.contains("val_loss_by_domain"))
    text += field("by domain", losses_by_domain(run["val_loss_by_domain"]));
  if (!run["val_accuracy"].is_null()) text += field("accuracy", percent_of(run["val_accuracy"]));
  const Json metrics = run.value("metrics", Json::object());
  for (const auto& [name, value] : metrics.items())
    text += field(printable(name), value.is_null() ? "-" : fmt::format("{:.6g}", value.get<double>()));
  const bool needs_merge = !run["merge_bytes"].is_null() && run["merge_bytes"] != 0;
  text += field(
      "sent",
      bytes_of(run["wire_bytes"]) +
          (needs_merge ? fmt::format("; the mean replica takes {} more", bytes_of(run["merge_bytes"])) : ""));
  text += field(
      "wall time",
      format_seconds(run["wall_seconds"].get<double>()) +
          (run["step_ms"].is_null() ? "" : fmt::format(", {} ms a step", format_fixed(run["step_ms"], 1))));
  if (run.contains("sim_seconds")) {
    const auto seconds = [&](const char* key) { return format_precise_seconds(run[key]); };
    text +=
        field("simulated time",
              fmt::format(
                  "{} on {}, {} of it waiting{}", seconds("sim_seconds"), text_of(run["network"]),
                  seconds("sim_waiting_seconds"),
                  needs_merge ? fmt::format("; the merge takes {} more", seconds("sim_merge_seconds")) : ""));
  }
  if (run.contains("goodput")) {
    text += field("goodput", fmt::format("{}; a node was down for {} on average", percent_of(run["goodput"]),
                                         format_precise_seconds(run["sim_down_seconds"])));
  }
  return text;
}

std::string run_details(results::Store& store, const Json& run) {
  std::string text = run_summary(run);
  if (!run["message"].is_null()) {
    text += fmt::format("  {:<16} {}\n", "cause", printable(text_of(run["message"]), /*keep_lines=*/true));
  }
  for (const char* key : {"started_at", "weights_hash", "data_hash", "plugin_hash"})
    text += field(key, text_of(run[key]));
  text += "\nconfiguration\n";
  for (const auto& [key, value] : run["config"].items()) {
    text += field(key, value.contains("name") ? spec_from_json(value, key).text() : text_of(value));
  }
  text += "\nmachine\n";
  for (const auto& [key, value] : run["environment"].items()) text += field(key, text_of(value));

  const bool is_live = results::is_live(run["config"]);
  Table evaluations({{is_live ? "simulated time" : "step", true},
                     {"val loss", true},
                     {"node 0 loss", true},
                     {"drift", true},
                     {"sent", true}});
  for (const Json& row : store.evaluations(run)) {
    evaluations.add_row({is_live ? format_precise_seconds(row["sim_seconds"]) : text_of(row["step"]),
                         format_fixed(row["val_loss"], 4), format_fixed(row["node0_loss"], 4),
                         format_fixed(row["drift"], 4), bytes_of(row["wire_bytes"])});
  }
  Table traffic({{"operation"}, {"calls, all nodes", true}, {"bytes", true}});
  for (const Json& row : store.traffic_by_operation(run["id"])) {
    traffic.add_row({text_of(row["operation"]), text_of(row["calls"]), text_of(row["bytes"])});
  }
  return fmt::format("{}\n{}\n{}", text, evaluations.text(), traffic.text());
}

}  // namespace locogym::cli
