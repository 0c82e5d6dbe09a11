#pragma once

// Flags that several commands share.

#include "harness/cli/command.hpp"
#include "harness/studies/board.hpp"
#include "harness/studies/run_pool.hpp"

namespace locogym::cli {

inline constexpr const char* kDefaultReportFolder = "locogym-report";

// --jobs and --again.
void add_pool_flags(CLI::App& app, PoolSettings& pool);
// --seeds and --target-loss.
void add_pooling_flags(CLI::App& app, std::optional<int>& seeds, std::optional<double>& target_loss);
// --out, whose default is the present `folder`, and --no-report.
void add_report_flags(CLI::App& app, std::string& folder, bool& skips_report);
// --target-loss, --budget and --division, which it returns.
std::vector<CLI::Option*> add_board_flags(CLI::App& app, BoardRequest& board);

// Says where a study's page was written.
void announce_page(const std::string& kind, const std::filesystem::path& page);

}  // namespace locogym::cli
