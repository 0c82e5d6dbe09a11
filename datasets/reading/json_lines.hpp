#pragma once

// JSON Lines, as Python's json module writes it: with NaN, Infinity, numbers of any size and lone surrogates.

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

namespace locogym::datasets {

struct RecordRules {
  std::string field = "text";  // that holds the text
  std::string domain_field{};  // if not empty: that holds the domain, perhaps within others, as meta.source
  bool replaces_lone_surrogates = false;  // in the text, by U+FFFD; otherwise they are refused
  // How messages spell the remedies.
  std::string_view field_option = "field=NAME";
  std::string_view text_option = "format=text";
};

struct Record {
  std::string text;
  std::string domain;
};

// Its first line is an object; or it begins as one, and so do the lines that follow.
bool looks_like_json_lines(std::string_view text);
// Whether no text that follows could change that answer.
bool settles_json_lines(std::string_view start);

// Turns one file's lines into records.
class RecordReader {
 public:
  // `unit` is what messages call a line.
  RecordReader(RecordRules rules, const std::filesystem::path& file, std::string_view unit = "line");

  // `lines` are the file's next whole lines. Throws UsageError, naming the file and the line.
  void read(std::string_view lines, const std::function<void(const Record&)>& take);

 private:
  RecordRules rules_;
  std::string source_;
  int64_t lines_read_ = 0;
};

}  // namespace locogym::datasets
