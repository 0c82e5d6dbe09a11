#pragma once

// Has the plotting package draw into a folder. Each function returns the page's path, or throws after the
// package has said why on standard error.

#include <filesystem>

#include "harness/studies/board.hpp"
#include "harness/studies/compare.hpp"
#include "harness/studies/sweep.hpp"

namespace locogym {

struct ReportRequest {
  // With neither runs nor a suite: each evaluated suite's board, and the runs that are no suite's.
  std::vector<int64_t> runs{};
  BoardRequest board{};  // its network prices the runs too
};

std::filesystem::path draw_report(const std::filesystem::path& database, const std::filesystem::path& folder,
                                  const ReportRequest& request);
// With `is_pooled`, its entries with their intervals; otherwise its runs.
std::filesystem::path draw_comparison(const std::filesystem::path& database,
                                      const std::filesystem::path& folder, const Comparison& comparison,
                                      bool is_pooled);
std::filesystem::path draw_sweep(const std::filesystem::path& database, const std::filesystem::path& folder,
                                 const Sweep& sweep);
// `rows` are of the view `regressions`.
std::filesystem::path draw_history(const std::filesystem::path& database, const std::filesystem::path& folder,
                                   const Json& rows);

}  // namespace locogym
