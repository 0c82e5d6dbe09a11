#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

#include "harness/cli/pricing.hpp"

namespace locogym::cli {

inline constexpr const char* kDefaultReportFolder = "locogym-report";

// Has the Python package draw these runs (all, if none are given) into `folder`. Returns the page's
// path. Throws if that fails, after the package has said why on standard error.
std::filesystem::path report_runs(results::Store& store, const std::filesystem::path& folder,
                                  const std::vector<int64_t>& runs, const Pricing& pricing);

}  // namespace locogym::cli
