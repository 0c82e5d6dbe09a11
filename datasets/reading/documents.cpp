#include "datasets/reading/documents.hpp"

namespace locogym::datasets {

DocumentReader::DocumentReader(const DataFile& file, bool finds_json)
    : file_(file.path), stream_(file.path), has_records_(file.format == Format::json_lines) {
  if (has_records_ || !finds_json) return;
  while (!settles_json_lines(text_) && stream_.append_to(text_)) {
  }
  has_records_ = looks_like_json_lines(text_);
}

void DocumentReader::read(const RecordRules& rules, const Take& take) {
  if (has_records_) {
    read_records(rules, take);
    return;
  }
  for (bool is_first = true; !text_.empty() || stream_.append_to(text_); is_first = false) {
    take(text_, is_first);
    text_.clear();
  }
}

void DocumentReader::read_records(const RecordRules& rules, const Take& take) {
  RecordReader records(rules, file_);
  const auto take_record = [&](std::string_view text) { take(text, /*starts_document=*/true); };
  while (stream_.append_to(text_)) {
    const size_t whole_lines = text_.rfind('\n') + 1;  // 0 if there is none
    records.read(std::string_view(text_).substr(0, whole_lines), take_record);
    text_.erase(0, whole_lines);
  }
  records.read(text_, take_record);
}

}  // namespace locogym::datasets
