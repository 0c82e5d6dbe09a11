#include "harness/cli/study_text.hpp"

#include <fmt/format.h>

#include "harness/base/table.hpp"
#include "harness/cli/board_text.hpp"
#include "results/scoring/score_json.hpp"

namespace locogym::cli {
namespace {

using Cells = std::vector<std::string>;

std::string pairing_cell(const std::optional<results::Pairing>& pairing) {
  if (!pairing) return "";
  const auto [mean, low, high] = pairing->effect;
  const std::string chance =
      pairing->p_value < 0.001 ? "p < 0.001" : fmt::format("p = {:.3f}", pairing->p_value);
  return pairing->by_time ? fmt::format("time ×{:.2f} ({:.2f}–{:.2f}), {}", mean, low, high, chance)
                          : fmt::format("loss {:+.3f} ±{:.3f}, {}", mean, high - mean, chance);
}

// `name_of` gives an entry's cells under `naming_columns`.
std::string pooled_text(const std::vector<results::Standing>& entries,
                        const std::vector<Column>& naming_columns,
                        const std::function<Cells(const results::Standing&)>& name_of, bool is_priced) {
  const bool has_target = entries.front().seeds_reached.has_value();
  const bool has_seeds =
      std::ranges::any_of(entries, [](const results::Standing& entry) { return entry.seeds.size() > 1; });
  std::vector<Column> columns{{"rank"}};
  columns.insert(columns.end(), naming_columns.begin(), naming_columns.end());
  columns.insert(columns.end(), {has_target ? Column{"simulated time to target", true} : Column{"status"},
                                 {"final loss", true},
                                 {"bytes", true}});
  if (is_priced) columns.push_back({"simulated time", true});
  const bool has_goodput = std::ranges::any_of(
      entries, [](const results::Standing& entry) { return entry.figures.goodput.has_value(); });
  if (has_goodput) columns.push_back({"goodput", true});
  if (has_seeds) columns.push_back({"against the best"});
  Table table(columns);
  for (const results::Standing& entry : entries) {
    Cells row = name_of(entry);
    row.insert(row.begin(), rank_cell(entry));
    row.insert(row.end(),
               {time_cell(entry), loss_cell(entry), estimate_cell(entry.figures.bytes, format_bytes)});
    if (is_priced) row.push_back(estimate_cell(entry.figures.sim_seconds, format_precise_seconds));
    if (has_goodput) row.push_back(goodput_cell(entry));
    if (has_seeds && entry.rank != 1) row.push_back(pairing_cell(pair_up(entries.front(), entry)));
    table.add_row(std::move(row));
  }
  std::string text = table.text() +
                     (has_seeds ? "\nIntervals are 95% over seeds, and tests pair them. ≈: a test cannot "
                                  "tell it from the next entry.\n"
                                : "\nOne seed gives no interval; --seeds 3 does.\n") +
                     "Bytes include the final merge.\n";
  for (const std::string& remark : remarks_on(entries)) text += remark + "\n";
  return text;
}

std::string study_heading(size_t seeds, const std::optional<Network>& network,
                          std::optional<double> target_loss) {
  return printable(fmt::format("{} seed{}{}{}.", seeds, seeds == 1 ? "" : "s",
                               network ? "; network " + network->name : "",
                               target_loss ? fmt::format("; target loss {}", *target_loss) : "")) +
         "\n\n";
}

// A column for each key. In a tuning, nearly all are the strategy's, which need not be said each time.
std::vector<Column> columns_of(const Sweep& sweep, const SweepPoint& point) {
  constexpr std::string_view kPrefix = "strategy.";
  std::vector<Column> columns;
  for (const auto& [key, value] : point)
    columns.push_back({!sweep.ranges.empty() && key.starts_with(kPrefix) ? key.substr(kPrefix.size()) : key});
  return columns;
}

std::string trials_text(const Sweep& sweep) {
  const bool is_priced = sweep.trials.front().network.has_value();
  std::vector<Column> columns = columns_of(sweep, sweep.trials.front().point);
  columns.insert(columns.begin(), {"run", true});
  columns.insert(columns.end(), {{"status"}, {"val loss", true}, {"node 0 loss", true}, {"sent", true}});
  if (is_priced) columns.push_back({"simulated time", true});
  if (sweep.target_loss) columns.push_back({"to target", true});
  columns.push_back({""});
  Table table(columns);
  for (size_t index = 0; index < sweep.trials.size(); ++index) {
    const SweepTrial& trial = sweep.trials[index];
    Json run = trial.answer.run;
    const bool is_finished = trial.answer.kind == Answer::Kind::finished;
    Cells cells{format_fixed(run["id"], 0)};
    for (const auto& [key, value] : trial.point) cells.push_back(value);
    cells.insert(cells.end(), {status_of(trial), is_finished ? format_fixed(run["val_loss"], 4) : "-",
                               is_finished ? format_fixed(run["node0_loss"], 4) : "-",
                               is_finished ? format_bytes(run["wire_bytes"]) : "-"});
    const std::optional<results::RunTiming>& timing = trial.timing;
    if (is_priced) cells.push_back(timing ? format_precise_seconds(timing->planned_seconds) : "-");
    if (sweep.target_loss)
      cells.push_back(!timing            ? "-"
                      : timing->crossing ? format_precise_seconds(timing->crossing->seconds)
                                         : time_cell(*std::ranges::find(sweep.entries, trial.setting,
                                                                        &results::Standing::given_place)));
    cells.emplace_back(sweep.best_trial() == index ? "best" : "");
    table.add_row(std::move(cells));
  }
  return table.text();
}

std::string settings_text(const Sweep& sweep) {
  const SweepPoint& keys = sweep.settings.front().point;
  std::vector<Column> columns = columns_of(sweep, keys);
  if (keys.empty()) columns.push_back({"strategy"});
  const auto name_of = [&](const results::Standing& entry) {
    Cells cells;
    for (const auto& [key, value] : sweep.settings[entry.given_place].point) cells.push_back(value);
    return keys.empty() ? Cells{entry.entrant.definition} : cells;
  };
  const std::optional<Network>& network = sweep.trials.front().network;
  const bool varies_network = std::ranges::count(keys, "network", &SweepPoint::value_type::first) > 0;
  return study_heading(sweep.most_seeds(), varies_network ? std::nullopt : network, sweep.target_loss) +
         pooled_text(sweep.entries, columns, name_of, network.has_value());
}

}  // namespace

std::string comparison_text(const Comparison& comparison) {
  const results::Pricing& pricing = comparison.pricing;
  return study_heading(comparison.seeds.size(), pricing.network(), pricing.target_loss()) +
         pooled_text(
             comparison.entries, {{"strategy"}},
             [](const results::Standing& entry) { return Cells{entry.entrant.name}; },
             pricing.network().has_value());
}

std::string sweep_text(const Sweep& sweep) {
  std::string text = sweep.most_seeds() > 1 ? settings_text(sweep) : trials_text(sweep);
  if (sweep.budget_seconds) {
    text += fmt::format(
        "A miss ran out of the suite's {:g} s. Losses, bytes and simulated time are after its steps.\n",
        *sweep.budget_seconds);
  }
  if (sweep.ranges.empty()) return text;
  text += "\nsearched:";
  for (const auto& [key, values] : sweep.ranges) text += printable(fmt::format(" {}={}", key, values));
  const std::optional<size_t> best = sweep.best_trial();
  text += "\n";
  for (const std::string& key : sweep.keys_at_edge)
    text += printable(fmt::format("The best {} is at the edge of its range; widen that with --vary.", key)) +
            "\n";
  return text + (best ? printable("best: " + sweep.trials[*best].strategy) + "\n" : "");
}

}  // namespace locogym::cli
