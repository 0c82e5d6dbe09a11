#pragma once

// Text for people and spreadsheets. Whatever a user or a plugin wrote stays inert in each form.

#include <string>
#include <string_view>
#include <vector>

#include "results/json.hpp"

namespace locogym::results {

// Control characters and bytes that are not UTF-8 become visible escapes, so they cannot drive a
// terminal. With `keep_lines`, newlines and tabs pass.
std::string printable(std::string_view text, bool keep_lines = false);

// Printable text with a backslash before whatever Markdown could read as markup or as a link.
std::string markdown_text(std::string_view text);

std::string format_bytes(double bytes);      // 868.1 MB: powers of 1,000
std::string format_seconds(double seconds);  // 12.3 s, 4m05s, 2h07m
// Four significant digits, always in seconds so that a column compares at a glance: 1.479 s, 2310 s.
std::string format_precise_seconds(double seconds);
// `value` with that many decimals, or "-" for null.
std::string format_fixed(const Json& value, int decimals);

struct Column {
  std::string title;
  bool right_aligned = false;
};

class Table {
 public:
  explicit Table(std::vector<Column> columns);
  void add_row(std::vector<std::string> cells);
  [[nodiscard]] std::string text() const;
  [[nodiscard]] std::string markdown() const;

 private:
  std::vector<Column> columns_;
  std::vector<std::vector<std::string>> rows_;
};

// One RFC 4180 line of an array's or object's values. Null is empty. Text that a spreadsheet would
// run as a formula gains a leading apostrophe.
std::string csv_line(const Json& values);

}  // namespace locogym::results
