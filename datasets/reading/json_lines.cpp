#include "datasets/reading/json_lines.hpp"

#include <fmt/format.h>

#include <charconv>
#include <nlohmann/json.hpp>

#include "datasets/reading/bytes.hpp"
#include "locogym/options.hpp"

namespace locogym::datasets {
namespace {

constexpr std::string_view kBlanks = " \t\r\n";
constexpr size_t kEscapeBytes = 6;  // of \uXXXX

enum class Surrogate : uint8_t { none, high, low };

Surrogate surrogate_at(std::string_view line, size_t place) {
  const std::string_view escape = line.substr(place, kEscapeBytes);
  if (escape.size() < kEscapeBytes || !escape.starts_with("\\u")) return Surrogate::none;
  unsigned unit = 0;
  std::from_chars(escape.data() + 2, escape.data() + escape.size(), unit, 16);
  if (unit < 0xD800 || unit > 0xDFFF) return Surrogate::none;
  return unit < 0xDC00 ? Surrogate::high : Surrogate::low;
}

bool is_beyond_doubles(std::string_view word) {
  double value = 0;
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), value);
  return word == "NaN" || word == "Infinity" || word == "-Infinity" ||
         (error == std::errc::result_out_of_range && end == word.data() + word.size());
}

// With 0 for each number that the parser would refuse, and the escape `stand_in` for each lone surrogate.
// Columns stay where they were.
std::string as_strict_json(std::string line, std::string_view stand_in) {
  bool is_in_string = false;
  for (size_t i = 0; i < line.size();) {
    size_t length = 1;
    if (line[i] == '"') {
      is_in_string = !is_in_string;
    } else if (!is_in_string) {
      length = std::max<size_t>(std::min(line.find_first_of("\"{}[]:, \t\r", i), line.size()) - i, 1);
      if (is_beyond_doubles(std::string_view(line).substr(i, length)))
        line.replace(i, length, length, ' ')[i] = '0';
    } else if (const Surrogate first = surrogate_at(line, i); first == Surrogate::none) {
      length = line[i] == '\\' ? 2 : 1;
    } else if (first == Surrogate::high && surrogate_at(line, i + kEscapeBytes) == Surrogate::low) {
      length = 2 * kEscapeBytes;
    } else {
      line.replace(i, kEscapeBytes, stand_in);
      length = kEscapeBytes;
    }
    i += length;
  }
  return line;
}

nlohmann::json parse_record(std::string_view line, std::string_view stand_in, const RecordRules& rules,
                            const std::string& place) {
  try {
    return nlohmann::json::parse(as_strict_json(std::string(line), stand_in));
  } catch (const nlohmann::json::exception& error) {
    const std::string_view message = error.what();
    const size_t column = message.find("column");
    throw UsageError(fmt::format(
        "{} is not valid JSON: {}. JSON Lines has one whole object a line, in UTF-8; {} "
        "reads any file as it is.",
        place, message.substr(column == std::string_view::npos ? 0 : column, 200), rules.text_option));
  }
}

std::vector<std::string> keys_of(const nlohmann::json& record) {
  std::vector<std::string> keys;
  for (const auto& [key, value] : record.items()) keys.push_back(key);
  return keys;
}

std::string domain_of(const nlohmann::json& record, const std::string& field, const std::string& place) {
  const nlohmann::json* value = &record;
  for (std::string rest = field; !rest.empty();) {
    const std::string key = value->contains(rest) ? rest : rest.substr(0, rest.find('.'));
    if (!value->contains(key)) {
      throw UsageError(
          fmt::format("{} has no field '{}' to give its domain; name one that all records have. {}", place,
                      field, value->is_object() ? suggest(key, keys_of(*value)) : ""));
    }
    value = &value->at(key);
    rest.erase(0, key.size() + 1);
  }
  if (value->is_string()) return *value;
  if (value->is_number() || value->is_boolean()) return value->dump();
  throw UsageError(fmt::format("{}: field '{}' is {}, and a domain is a text or a number; {}", place, field,
                               value->type_name(),
                               value->is_object() && !value->empty()
                                   ? fmt::format("name a field in it, as {}.{}", field, value->begin().key())
                                   : "mend or remove the record"));
}

Record record_in(std::string_view line, const RecordRules& rules, const std::string& place) {
  const std::string& field = rules.field;
  nlohmann::json record = nlohmann::json::parse(line, nullptr, /*allow_exceptions=*/false);
  const bool is_strict = !record.is_discarded();
  if (!is_strict) record = parse_record(line, "\\uFFFD", rules, place);
  if (!record.is_object()) {
    throw UsageError(
        fmt::format("{} is a JSON {}, and JSON Lines has one object a line; {} reads any file as it is",
                    place, record.type_name(), rules.text_option));
  }
  const auto found = record.find(field);
  if (found == record.end()) {
    throw UsageError(fmt::format("{} has no field '{}'; set {}, or {} to read the file as it is. {}", place,
                                 field, rules.field_option, rules.text_option,
                                 suggest(field, keys_of(record))));
  }
  if (!found->is_string()) {
    throw UsageError(fmt::format("{}: field '{}' is {}, not text; remove the record, or set {}", place, field,
                                 found->type_name(), rules.field_option));
  }
  std::string text = found->get<std::string>();
  // The text holds a stand-in only if it changes with another.
  if (!is_strict && !rules.replaces_lone_surrogates && text.find("\uFFFD") != std::string::npos &&
      parse_record(line, "\\uFFFC", rules, place)[field] != *found) {
    throw UsageError(fmt::format(
        "{}: field '{}' has a lone surrogate (\\ud800 to \\udfff), which is no character; remove it", place,
        field));
  }
  return {std::move(text), rules.domain_field.empty() ? "" : domain_of(record, rules.domain_field, place)};
}

}  // namespace

bool looks_like_json_lines(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  if (!text.starts_with('{')) return false;
  const std::string_view line = text.substr(0, text.find('\n'));
  return nlohmann::json::accept(as_strict_json(std::string(line), "\\uFFFD")) ||
         (line.starts_with("{\"") && text.substr(line.size()).starts_with("\n{\""));
}

bool settles_json_lines(std::string_view start) {
  const size_t first = start.find_first_not_of(kBlanks);
  if (first == std::string_view::npos) return false;
  const size_t line_end = start.find('\n', first);
  return start[first] != '{' || (line_end != std::string_view::npos && line_end + 2 < start.size());
}

RecordReader::RecordReader(RecordRules rules, const std::filesystem::path& file, std::string_view unit)
    : rules_(std::move(rules)), source_(fmt::format("{}, {}", named(file), unit)) {}

void RecordReader::read(std::string_view lines, const std::function<void(const Record&)>& take) {
  while (!lines.empty()) {
    const std::string_view line = lines.substr(0, lines.find('\n'));
    lines.remove_prefix(std::min(line.size() + 1, lines.size()));
    ++lines_read_;
    if (line.find_first_not_of(kBlanks) == std::string_view::npos) continue;
    take(record_in(line, rules_, fmt::format("{} {}", source_, lines_read_)));
  }
}

}  // namespace locogym::datasets
