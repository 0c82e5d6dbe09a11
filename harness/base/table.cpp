#include "harness/base/table.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace locogym {
namespace {

constexpr size_t kWidestCell = 72;

std::string csv_cell(const Json& value) {
  if (value.is_null() || (value.is_number() && !std::isfinite(value.get<double>()))) return "";
  if (value.is_number() || value.is_boolean()) return dump(value);
  std::string text =
      printable(value.is_string() ? value.get<std::string>() : dump(value), /*keep_lines=*/true);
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

Table::Table(std::vector<Column> columns) : columns_(std::move(columns)), rows_(1) {
  for (const Column& column : columns_) rows_.front().push_back(column.title);
}

void Table::add_row(std::vector<std::string> cells) {
  cells.resize(columns_.size());
  for (size_t i = 0; i < cells.size(); ++i)
    cells[i] = shortened(printable(cells[i]), columns_[i].is_prose ? SIZE_MAX : kWidestCell);
  rows_.push_back(std::move(cells));
}

std::string Table::text() const {
  std::vector<size_t> widths(columns_.size());
  for (const auto& row : rows_) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], width_of(row[i]));
  }
  std::string result;
  for (const auto& row : rows_) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string padding(widths[i] - width_of(row[i]), ' ');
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

}  // namespace locogym
