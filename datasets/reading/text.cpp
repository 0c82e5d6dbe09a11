#include "datasets/reading/text.hpp"

#include <fmt/format.h>

#include <array>
#include <nlohmann/json.hpp>

#include "datasets/reading/bytes.hpp"
#include "datasets/reading/recognise.hpp"
#include "locogym/files.hpp"
#include "locogym/options.hpp"

namespace locogym::datasets {
namespace {

constexpr std::string_view kBlanks = " \t\r\n";

void refuse_foreign_format(std::string_view bytes, const std::filesystem::path& file) {
  using Sign = std::pair<std::string_view, std::string_view>;
  constexpr std::array kSigns{
      Sign{"PK\x03\x04", "a zip archive (or .npz, .pt or .docx); unpack it, or save it as text"},
      Sign{"\x28\xB5\x2F\xFD", "compressed with zstd; unpack it, or use gzip"},
      Sign{"\xFD"
           "7zXZ",
           "compressed with xz; unpack it, or use gzip"},
      Sign{"BZh91AY", "compressed with bzip2; unpack it, or use gzip"},
      Sign{"PAR1\x15", "Parquet; export it as JSON Lines"},
      Sign{"%PDF-", "a PDF; export its text"},
      Sign{"\x80\x02}", "a Python pickle; for CIFAR-10, use the binary version"},
      Sign{"version https://git-lfs", "a Git LFS pointer; fetch the data with `git lfs pull`"}};
  for (const auto& [sign, advice] : kSigns) {
    if (bytes.starts_with(sign)) throw UsageError(fmt::format("{} is {}", named(file), advice));
  }
}

// Its first line is an object; or it begins as one, and so do the lines that follow.
bool looks_like_json_lines(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  if (!text.starts_with('{')) return false;
  const std::string_view line = text.substr(0, text.find('\n'));
  return nlohmann::json::accept(line) ||
         (line.starts_with("{\"") && text.substr(line.size()).starts_with("\n{\""));
}

std::string field_of_record(std::string_view line, const std::string& field, const std::string& place) {
  nlohmann::json record;
  try {
    record = nlohmann::json::parse(line);
  } catch (const nlohmann::json::exception& error) {
    const std::string_view message = error.what();
    const size_t column = message.find("column");
    throw UsageError(
        fmt::format("{} is not valid JSON: {}. JSON Lines has one whole object a line, in UTF-8; format=text "
                    "reads any file as it is.",
                    place, message.substr(column == std::string_view::npos ? 0 : column, 200)));
  }
  if (!record.is_object()) {
    throw UsageError(fmt::format(
        "{} is a JSON {}, and JSON Lines has one object a line; format=text reads any file as it is", place,
        record.type_name()));
  }
  const auto found = record.find(field);
  if (found == record.end()) {
    std::vector<std::string> keys;
    for (const auto& [key, value] : record.items()) keys.push_back(key);
    throw UsageError(
        fmt::format("{} has no field '{}'; set field=NAME, or format=text to read the file as it is. {}",
                    place, field, suggest(field, keys)));
  }
  if (!found->is_string()) {
    throw UsageError(fmt::format("{}: field '{}' is {}, not text; remove the line, or set field=NAME", place,
                                 field, found->type_name()));
  }
  return found->get<std::string>();
}

std::string text_of_records(std::string_view lines, const std::string& field,
                            const std::filesystem::path& file) {
  std::string text;
  for (int64_t number = 1; !lines.empty(); ++number) {
    std::string_view line = lines.substr(0, lines.find('\n'));
    lines.remove_prefix(std::min(line.size() + 1, lines.size()));
    if (line.find_first_not_of(kBlanks) == std::string_view::npos) continue;
    text += field_of_record(line, field, fmt::format("{}, line {}", named(file), number));
    text += '\n';
  }
  return text;
}

}  // namespace

std::string read_texts(const std::vector<DataFile>& files, TextReading& reading) {
  std::string all;
  for (const auto& [file, format] : files) {
    std::string text = read_unpacked(file);
    refuse_foreign_format(text, file);
    text = normalise_text(std::move(text), named(file));
    const bool is_lone_json = files.size() == 1 && plain_name(file).ends_with(".json");
    if (format == Format::json_lines ||
        (reading.finds_json && (is_lone_json || looks_like_json_lines(text)))) {
      text = text_of_records(text, reading.field, file);
      reading.found_json = true;
    }
    if (all.empty()) all.swap(text);  // saves copying what may be the only file
    all += text;
  }
  return all;
}

}  // namespace locogym::datasets
