#pragma once

// Flags that several commands share.

#include "harness/cli/command.hpp"
#include "harness/studies/run_pool.hpp"

namespace locogym::cli {

inline constexpr const char* kDefaultReportFolder = "locogym-report";

// --jobs and --again.
void add_pool_flags(CLI::App& app, PoolSettings& pool);
// --seeds and --target-loss.
void add_pooling_flags(CLI::App& app, std::optional<int>& seeds, std::optional<double>& target_loss);
// --out, whose default is the present `folder`, and --no-report.
void add_report_flags(CLI::App& app, std::string& folder, bool& skips_report);
// --target-loss, for a board.
CLI::Option* add_board_targets_flag(CLI::App& app, std::vector<std::string>& targets);

}  // namespace locogym::cli
