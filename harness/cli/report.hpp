#pragma once

// Has the Python package draw into a folder. Each function returns the page's path, or throws after the
// package has said why on standard error.

#include <cstdint>
#include <filesystem>
#include <vector>

#include "results/scoring/pricing.hpp"

namespace locogym::cli {

inline constexpr const char* kDefaultReportFolder = "locogym-report";

std::filesystem::path report_runs(results::Store& store, const std::filesystem::path& folder,
                                  const std::vector<int64_t>& runs, const results::Pricing& pricing);

// `content` is what plotting/locogym_plots/content.py reads. All scores are in it: the package computes none.
std::filesystem::path draw_page(results::Store& store, const std::filesystem::path& folder,
                                const Json& content);

}  // namespace locogym::cli
