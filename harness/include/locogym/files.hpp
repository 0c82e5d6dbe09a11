#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace locogym {

// The whole file. Throws UsageError naming it, and the nearest spelling if it is missing. `what`
// opens the message, as in "data file".
std::string read_bytes(const std::filesystem::path& path, std::string_view what);

// Text as editors save it (UTF-8 or UTF-16, a byte-order mark, CRLF) as plain UTF-8 with LF. Other
// single-byte encodings pass unchanged. Throws UsageError, naming `source`, for binary data.
std::string normalise_text(std::string bytes, std::string_view source);

inline std::string read_text(const std::filesystem::path& path, std::string_view what) {
  return normalise_text(read_bytes(path, what), std::string(what) + " '" + path.string() + "'");
}

}  // namespace locogym
