#pragma once

// A text file is one document, and so is each record of JSON Lines.

#include <functional>
#include <string>
#include <string_view>

#include "datasets/reading/json_lines.hpp"
#include "datasets/reading/listing.hpp"
#include "datasets/reading/text_stream.hpp"

namespace locogym::datasets {

// Reads a file once, and holds little more of it than its longest word or record.
class DocumentReader {
 public:
  using Take = std::function<void(std::string_view piece, bool starts_document)>;

  // With `finds_json`, a text file whose first line is a JSON object is JSON Lines.
  DocumentReader(const DataFile& file, bool finds_json);

  [[nodiscard]] bool has_records() const { return has_records_; }
  // Each piece is valid UTF-8. Throws UsageError, naming the file.
  void read(const RecordRules& rules, const Take& take);

 private:
  void read_records(const RecordRules& rules, const Take& take);

  std::filesystem::path file_;
  TextStream stream_;
  std::string text_;  // read, and not yet taken
  bool has_records_;
};

}  // namespace locogym::datasets
