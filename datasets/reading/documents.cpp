#include "datasets/reading/documents.hpp"

#include <fmt/format.h>

#include "datasets/reading/tables.hpp"
#include "locogym/error.hpp"

namespace locogym::datasets {

DocumentReader::DocumentReader(const DataFile& file, bool finds_json, RecordRules rules)
    : file_(file),
      rules_(std::move(rules)),
      stream_(named(file.path),
              file.format == Format::table ? records_of_table(file.path, rules_) : unpacked(file.path)),
      has_records_(file.format != Format::text) {
  if (has_records_ || !finds_json) return;
  while (!settles_json_lines(text_) && stream_.append_to(text_)) {
  }
  has_records_ = looks_like_json_lines(text_);
}

void DocumentReader::read(const Take& take) {
  if (has_records_) {
    read_records(take);
    return;
  }
  require_no_domain_field(rules_, file_.path);
  for (bool is_first = true; !text_.empty() || stream_.append_to(text_); is_first = false) {
    take({.text = text_, .starts_document = is_first});
    text_.clear();
  }
}

void DocumentReader::read_records(const Take& take) {
  RecordReader records(rules_, file_.path, file_.format == Format::table ? "row" : "line");
  const auto take_record = [&](const Record& record) { take({record.text, record.domain}); };
  while (stream_.append_to(text_)) {
    const size_t whole_lines = text_.rfind('\n') + 1;  // 0 if there is none
    records.read(std::string_view(text_).substr(0, whole_lines), take_record);
    text_.erase(0, whole_lines);
  }
  records.read(text_, take_record);
}

void require_no_domain_field(const RecordRules& rules, const std::filesystem::path& plain_text) {
  if (rules.domain_field.empty()) return;
  throw UsageError(
      fmt::format("{} is plain text, and has no field '{}' to give its domain; try --sharding by-file",
                  named(plain_text), rules.domain_field));
}

}  // namespace locogym::datasets
