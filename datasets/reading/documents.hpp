#pragma once

// A text file is one document, and so is each record of JSON Lines or a table.

#include <functional>
#include <string>
#include <string_view>

#include "datasets/reading/json_lines.hpp"
#include "datasets/reading/listing.hpp"
#include "datasets/reading/text_stream.hpp"

namespace locogym::datasets {

// A document, or a part of one.
struct Piece {
  std::string_view text;
  std::string_view domain{};  // the value of RecordRules::domain_field
  bool starts_document = true;
};

// Reads a file once, and holds little more of it than its longest word or record.
class DocumentReader {
 public:
  using Take = std::function<void(const Piece&)>;

  // With `finds_json`, a text file whose first line is a JSON object is JSON Lines.
  DocumentReader(const DataFile& file, bool finds_json, RecordRules rules);

  [[nodiscard]] bool has_records() const { return has_records_; }
  // Each piece is valid UTF-8. Throws UsageError, naming the file.
  void read(const Take& take);

 private:
  void read_records(const Take& take);

  DataFile file_;
  RecordRules rules_;
  TextStream stream_;
  std::string text_;  // read, and not yet taken
  bool has_records_;
};

// Throws UsageError if `rules` want a domain of each record, for a file that has none.
void require_no_domain_field(const RecordRules& rules, const std::filesystem::path& plain_text);

}  // namespace locogym::datasets
