#pragma once

// JSON Lines, as Python's json module writes it: with NaN, Infinity, numbers of any size and lone surrogates.

#include <filesystem>
#include <string>
#include <string_view>

namespace locogym::datasets {

// Its first line is an object; or it begins as one, and so do the lines that follow.
bool looks_like_json_lines(std::string_view text);

// Each record's `field` and a newline. Throws UsageError, naming `file` and the line.
std::string text_of_records(std::string_view lines, const std::string& field,
                            const std::filesystem::path& file);

}  // namespace locogym::datasets
