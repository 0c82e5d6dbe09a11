#include "harness/base/text.hpp"

#include <fmt/format.h>
#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cmath>

namespace locogym {
namespace {

struct Character {
  std::string_view bytes;
  int32_t code = -1;  // -1 for a byte that is not UTF-8
};

Character take_character(std::string_view& text) {
  int32_t code = -1;
  const auto length =
      utf8proc_iterate(reinterpret_cast<const uint8_t*>(text.data()), std::ssize(text), &code);
  const Character first{text.substr(0, length > 0 ? length : 1), length > 0 ? code : -1};
  text.remove_prefix(first.bytes.size());
  return first;
}

bool is_harmless(int32_t code) {
  const bool reorders_text = (code >= 0x202A && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
  return code >= 0 && utf8proc_category(code) != UTF8PROC_CATEGORY_CC && !reorders_text;
}

}  // namespace

std::string printable(std::string_view text, bool keep_lines) {
  std::string result;
  while (!text.empty()) {
    const auto [bytes, code] = take_character(text);
    if (is_harmless(code) || (keep_lines && (code == '\n' || code == '\t'))) {
      result += bytes;
    } else {
      for (const char byte : bytes) result += fmt::format("\\x{:02x}", static_cast<uint8_t>(byte));
    }
  }
  return result;
}

size_t width_of(std::string_view text) {
  size_t width = 0;
  while (!text.empty()) width += utf8proc_charwidth(take_character(text).code);
  return width;
}

std::string shortened(std::string_view text, size_t width) {
  size_t columns_left = width_of(text);
  if (columns_left <= width) return std::string(text);
  const size_t half = (width - 1) / 2;
  std::string start;
  for (size_t columns_taken = 0; columns_left > half;) {
    const std::string_view character = take_character(text).bytes;
    columns_taken += width_of(character);
    columns_left -= width_of(character);
    if (columns_taken <= half) start += character;
  }
  return fmt::format("{}…{}", start, text);
}

std::string markdown_text(std::string_view text) {
  std::string result;
  for (size_t i = 0; i < text.size(); ++i) {
    const std::string_view rest = text.substr(i);
    const bool opens_block = i == 0 && text.size() > 1 && (rest.front() == '-' || rest.front() == '+');
    const bool makes_link =
        rest.starts_with(":/") || (rest.front() == '.' && i > 0 && (text[i - 1] | ' ') == 'w');
    const bool is_markup = std::string_view("\\`*_[]<>|&#~$@").find(rest.front()) != std::string_view::npos;
    if (opens_block || makes_link || is_markup) result += '\\';
    result += rest.front();
  }
  return result;
}

std::string format_bytes(double bytes) {
  constexpr std::array kUnits{"B", "kB", "MB", "GB", "TB", "PB"};
  size_t unit = 0;
  for (; bytes >= 999.95 && unit + 1 < kUnits.size(); ++unit) bytes /= 1000;
  return fmt::format("{:.{}f} {}", bytes, unit == 0 ? 0 : 1, kUnits[unit]);
}

std::string format_seconds(double seconds) {
  if (seconds < 59.95) return fmt::format("{:.1f} s", seconds);
  const auto whole = std::llround(seconds);
  return whole < 3600 ? fmt::format("{}m{:02}s", whole / 60, whole % 60)
                      : fmt::format("{}h{:02}m", whole / 3600, whole % 3600 / 60);
}

std::string format_precise_seconds(double seconds) {
  const int whole_digits = seconds > 0 ? static_cast<int>(std::floor(std::log10(seconds))) + 1 : 4;
  return fmt::format("{:.{}f} s", seconds, std::clamp(4 - whole_digits, 0, 9));
}

std::string format_fixed(const Json& value, int decimals) {
  return value.is_number() ? fmt::format("{:.{}f}", value.get<double>(), decimals) : "-";
}

}  // namespace locogym
