#pragma once

#include <filesystem>
#include <string_view>

namespace locogym::cli {

// Creates or replaces the file in one step, so that a crash or a full disk leaves the old content whole.
void write_whole_file(const std::filesystem::path& path, std::string_view content);

}  // namespace locogym::cli
