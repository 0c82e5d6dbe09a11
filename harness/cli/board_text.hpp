#pragma once

// A board, and any pooled entries, for people and spreadsheets. What entrants wrote stays inert in each form.

#include <span>
#include <string>

#include "results/scoring/leaderboard.hpp"

namespace locogym::cli {

std::string board_table(const results::Board& board);
// The table without the entries that lack runs, and then the place of each entry that was `asked_for`.
std::string evaluation_text(results::Board board, const std::vector<std::string>& asked_for);
std::string board_markdown(const results::Board& board);
std::string board_csv(const results::Board& board);

// Cells of an entry's row.
std::string rank_cell(const results::Standing& entry);
std::string time_cell(const results::Standing& entry);
std::string goodput_cell(const results::Standing& entry);
std::string loss_cell(const results::Standing& entry);
std::string estimate_cell(const std::optional<results::Estimate>& estimate, std::string (*spell)(double));

// A line for each entry that failed, is undecided or is outdated, saying why.
std::vector<std::string> remarks_on(std::span<const results::Standing> entries);

}  // namespace locogym::cli
