#pragma once

// Text and figures for people. Whatever a user or a plugin wrote stays inert.

#include <string>
#include <string_view>

#include "harness/base/json.hpp"

namespace locogym {

// Control characters and bytes that are not UTF-8 become visible escapes, so they cannot drive a
// terminal. With `keep_lines`, newlines and tabs pass.
std::string printable(std::string_view text, bool keep_lines = false);

// The columns that printable text takes on a terminal.
size_t width_of(std::string_view text);

// Printable text of at most `width` columns, with "…" in place of its middle if it had more.
std::string shortened(std::string_view text, size_t width);

// Printable text with a backslash before whatever Markdown could read as markup or as a link.
std::string markdown_text(std::string_view text);

std::string format_bytes(double bytes);      // 868.1 MB: powers of 1,000
std::string format_seconds(double seconds);  // 12.3 s, 4m05s, 2h07m
// Four significant digits, always in seconds so that a column compares at a glance: 1.479 s, 2310 s.
std::string format_precise_seconds(double seconds);
// `value` with that many decimals, or "-" for null.
std::string format_fixed(const Json& value, int decimals);

}  // namespace locogym
