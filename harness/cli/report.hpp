#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

namespace locogym::cli {

inline constexpr const char* kDefaultReportFolder = "locogym-report";

// Has the Python package draw these runs (all, if none are given) into `folder`. Returns the page's
// path. Throws if that fails, after the package has said why on standard error.
std::filesystem::path write_report(const std::filesystem::path& database, const std::filesystem::path& folder,
                                   const std::vector<int64_t>& runs);

}  // namespace locogym::cli
