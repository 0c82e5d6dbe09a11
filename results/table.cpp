#include "results/table.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

namespace locogym::results {
namespace {

// The length of the harmless UTF-8 character that `text` starts with, or 0.
size_t printable_length(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text.front());
  if (lead < 0x80) return lead >= 0x20 && lead != 0x7F ? 1 : 0;
  const auto length = static_cast<size_t>(std::countl_one(lead));
  if (length < 2 || length > 4 || length > text.size()) return 0;
  uint32_t code = lead & (0xFFU >> (length + 1));
  for (size_t i = 1; i < length; ++i) {
    const auto byte = static_cast<uint8_t>(text[i]);
    if ((byte & 0xC0U) != 0x80) return 0;
    code = code << 6U | (byte & 0x3FU);
  }
  const bool reorders_text = (code >= 0x202A && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
  return code < 0xA0 || reorders_text ? 0 : length;
}

size_t character_count(std::string_view text) {
  return std::ranges::count_if(text, [](char c) { return (static_cast<uint8_t>(c) & 0xC0U) != 0x80; });
}

std::string csv_cell(const Json& value) {
  if (value.is_null() || (value.is_number() && !std::isfinite(value.get<double>()))) return "";
  if (value.is_number() || value.is_boolean()) return dump(value);
  std::string text = value.is_string() ? value.get<std::string>() : dump(value);
  const size_t first = text.find_first_not_of(" \t\r\n");
  if (first != std::string::npos && std::string_view("=+-@").find(text[first]) != std::string_view::npos) {
    text.insert(0, "'");
  }
  if (text.find_first_of(",;\"\t\r\n") == std::string::npos) return text;
  std::string quoted = "\"";
  for (const char c : text) quoted.append(c == '"' ? 2 : 1, c);
  return quoted + '"';
}

}  // namespace

std::string printable(std::string_view text, bool keep_lines) {
  std::string result;
  while (!text.empty()) {
    const bool kept = keep_lines && (text.front() == '\n' || text.front() == '\t');
    const size_t length = kept ? 1 : printable_length(text);
    result += length > 0 ? std::string(text.substr(0, length))
                         : fmt::format("\\x{:02x}", static_cast<uint8_t>(text.front()));
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return result;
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

Table::Table(std::vector<Column> columns) : columns_(std::move(columns)), rows_(1) {
  for (const Column& column : columns_) rows_.front().push_back(column.title);
}

void Table::add_row(std::vector<std::string> cells) {
  cells.resize(columns_.size());
  for (std::string& cell : cells) cell = printable(cell);
  rows_.push_back(std::move(cells));
}

std::string Table::text() const {
  std::vector<size_t> widths(columns_.size());
  for (const auto& row : rows_) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], character_count(row[i]));
  }
  std::string result;
  for (const auto& row : rows_) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string padding(widths[i] - character_count(row[i]), ' ');
      line += (columns_[i].right_aligned ? padding + row[i] : row[i] + padding) + "  ";
    }
    result += line.substr(0, line.find_last_not_of(' ') + 1) + '\n';
  }
  return result;
}

std::string Table::markdown() const {
  std::string result;
  for (const auto& row : rows_) {
    for (const std::string& cell : row) result += fmt::format("| {} ", markdown_text(cell));
    result += "|\n";
    if (&row != &rows_.front()) continue;
    for (const Column& column : columns_) result += column.right_aligned ? "| ---: " : "| --- ";
    result += "|\n";
  }
  return result;
}

std::string csv_line(const Json& values) {
  std::string line;
  const char* separator = "";
  for (const Json& value : values) line += std::exchange(separator, ",") + csv_cell(value);
  return line + "\r\n";
}

}  // namespace locogym::results
