#pragma once

// Tables for people and spreadsheets. Whatever a user or a plugin wrote stays inert in each form.

#include <string>
#include <string_view>
#include <vector>

#include "harness/base/text.hpp"

namespace locogym {

struct Column {
  std::string title;
  bool right_aligned = false;
  bool is_prose = false;  // its cells are shown whole; other long ones lose their middle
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

// One RFC 4180 line of an array's or object's values. Null is empty. Text is made printable, but for its
// lines and tabs, and gains a leading apostrophe if a spreadsheet would run it as a formula.
std::string csv_line(const Json& values);

}  // namespace locogym
