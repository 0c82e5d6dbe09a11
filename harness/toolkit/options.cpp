#include "locogym/options.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>

namespace locogym {

struct Options::Record {
  std::string owner;
  Settings given;
  std::vector<OptionInfo> declared;
  std::vector<SearchInfo> searches{};
  bool finished = false;
};

namespace {

std::optional<double> parse_number(std::string_view text) {
  if (text.starts_with('+')) text.remove_prefix(1);
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size() || !std::isfinite(value)) return std::nullopt;
  return value;
}

bool holds(const Range& range, double value) {
  return (range.excludes_low ? value > range.low : value >= range.low) &&
         (range.excludes_high ? value < range.high : value <= range.high);
}

std::string describe(const Range& range) {
  if (std::isinf(range.high)) {
    if (std::isinf(range.low)) return "of any size";
    return range.excludes_low ? fmt::format("above {}", range.low) : fmt::format("of {} or more", range.low);
  }
  return fmt::format("in {}{}, {}{}", range.excludes_low ? '(' : '[', range.low, range.high,
                     range.excludes_high ? ')' : ']');
}

std::string lower_case(std::string text) {
  std::ranges::transform(text, text.begin(), [](unsigned char c) { return std::tolower(c); });
  return text;
}

std::string json_of(std::optional<double> value) { return value ? fmt::format("{}", *value) : "null"; }
std::string json_of(const std::vector<double>& values) { return fmt::format("[{}]", fmt::join(values, ",")); }

// A range of whole numbers is told from one of any numbers by how its ends are written.
std::string spell(const SearchRange& range, bool is_whole) {
  const auto end = [&](double value) {
    return is_whole || value != std::floor(value) ? fmt::format("{}", value) : fmt::format("{:.1f}", value);
  };
  if (range.values.empty())
    return fmt::format("{}{}..{}", range.is_logarithmic ? "log:" : "", end(range.low), end(range.high));
  return fmt::format("{}", fmt::join(range.values, ","));
}

}  // namespace

Options::Options(std::string owner, Settings given)
    : record_(std::make_shared<Record>(Record{std::move(owner), std::move(given), {}})) {}

std::optional<std::string> Options::typed(std::string_view key) const {
  if (record_->finished) {
    throw std::logic_error(
        fmt::format("option '{}{}' was read too late; read it in the constructor", prefix_, key));
  }
  const auto found = record_->given.find(prefix_ + std::string(key));
  return found == record_->given.end() ? std::nullopt : std::optional(found->second);
}

void Options::declare(OptionInfo info) {
  info.key.insert(0, prefix_);
  const auto earlier = std::ranges::find(record_->declared, info.key, &OptionInfo::key);
  if (earlier == record_->declared.end()) {
    record_->declared.push_back(std::move(info));
  } else if (earlier->value != info.value) {
    // The run's record could show only one of the two.
    throw UsageError(fmt::format("{} reads '{}' twice, with the defaults {} and {}; set it, or rename one",
                                 record_->owner, info.key, earlier->value, info.value));
  }
}

void Options::refuse(std::string_view key, std::string_view reason) const {
  const auto found = record_->given.find(prefix_ + std::string(key));
  const std::string value = found == record_->given.end() ? "" : "=" + found->second;
  throw UsageError(fmt::format("{}: {}{}{} {}", record_->owner, prefix_, key, value, reason));
}

int Options::positive(std::string_view key, int fallback, std::string_view help) {
  const int64_t value = integer(key, fallback, Range::at_least(1), help);
  constexpr int kMost = std::numeric_limits<int>::max();
  if (value > kMost) refuse(key, fmt::format("is too large; the limit is {}", kMost));
  return static_cast<int>(value);
}

int64_t Options::integer(std::string_view key, int64_t fallback, Range range, std::string_view help) {
  constexpr double kLargestExact = 0x1p53;
  const std::string allowed = "a whole number " + describe(range);
  int64_t value = fallback;
  if (const auto text = typed(key)) {
    const auto parsed = parse_number(*text);
    if (!parsed || *parsed != std::floor(*parsed) || !holds(range, *parsed))
      refuse(key, "must be " + allowed);
    if (std::abs(*parsed) >= kLargestExact) refuse(key, "is too large; keep it below 2^53");
    value = static_cast<int64_t>(*parsed);
  }
  declare({std::string(key), "integer", allowed, std::to_string(fallback), std::to_string(value),
           std::string(help)});
  return value;
}

double Options::number(std::string_view key, double fallback, Range range, std::string_view help) {
  const std::string allowed = "a number " + describe(range);
  double value = fallback;
  if (const auto text = typed(key)) {
    const auto parsed = parse_number(*text);
    if (!parsed || !holds(range, *parsed)) refuse(key, "must be " + allowed);
    value = *parsed;
  }
  declare({std::string(key), "number", allowed, json_of(fallback), json_of(value), std::string(help)});
  return value;
}

std::optional<double> Options::optional_number(std::string_view key, std::optional<double> fallback,
                                               Range range, std::string_view help) {
  const std::string allowed = "a number " + describe(range) + ", or null for none";
  std::optional<double> value = fallback;
  if (const auto text = typed(key)) {
    value = parse_number(*text);
    const bool off = lower_case(*text) == "null" || lower_case(*text) == "none";
    if (!off && (!value || !holds(range, *value))) refuse(key, "must be " + allowed);
  }
  declare({std::string(key), "number", allowed, json_of(fallback), json_of(value), std::string(help)});
  return value;
}

std::vector<double> Options::numbers(std::string_view key, const std::vector<double>& fallback, Range range,
                                     std::string_view help) {
  const std::string allowed =
      fmt::format("{} numbers {}, written like {}", fallback.size(), describe(range), json_of(fallback));
  std::vector<double> values = fallback;
  if (auto text = typed(key)) {
    std::erase_if(*text, [](char c) { return std::string_view("[]() ").find(c) != std::string_view::npos; });
    values.clear();
    for (size_t start = 0; start <= text->size();) {
      const size_t end = std::min(text->find(',', start), text->size());
      const auto parsed = parse_number(std::string_view(*text).substr(start, end - start));
      if (!parsed || !holds(range, *parsed)) refuse(key, "must be " + allowed);
      values.push_back(*parsed);
      start = end + 1;
    }
    if (values.size() != fallback.size()) refuse(key, "must be " + allowed);
  }
  declare({std::string(key), "numbers", allowed, json_of(fallback), json_of(values), std::string(help)});
  return values;
}

bool Options::flag(std::string_view key, bool fallback, std::string_view help) {
  bool value = fallback;
  if (const auto text = typed(key)) {
    const std::string word = lower_case(*text);
    value = word == "true" || word == "1";
    if (!value && word != "false" && word != "0") refuse(key, "must be true or false");
  }
  declare({std::string(key), "flag", "true or false", fmt::to_string(fallback), fmt::to_string(value),
           std::string(help)});
  return value;
}

std::string Options::choice(std::string_view key, std::string_view fallback,
                            const std::vector<std::string>& choices, std::string_view help) {
  std::string value = typed(key).value_or(std::string(fallback));
  if (std::ranges::find(choices, value) == choices.end())
    refuse(key, "is unknown. " + suggest(value, choices));
  declare({std::string(key), "choice", fmt::to_string(fmt::join(choices, ", ")), std::string(fallback), value,
           std::string(help)});
  return value;
}

std::string Options::text(std::string_view key, std::string_view fallback, std::string_view help) {
  std::string value = typed(key).value_or(std::string(fallback));
  declare({std::string(key), "text", "text", std::string(fallback), value, std::string(help)});
  return value;
}

void Options::search(std::string_view key, const std::optional<SearchRange>& range) {
  const std::string full = prefix_ + std::string(key);
  const auto option = std::ranges::find(record_->declared, full, &OptionInfo::key);
  if (option == record_->declared.end()) {
    throw UsageError(fmt::format("{} declares a search range for '{}', which it has not read; read it first",
                                 record_->owner, full));
  }
  std::erase_if(record_->searches, [&](const SearchInfo& earlier) { return earlier.key == full; });
  if (!range) return;
  const bool is_whole = option->type != "number";
  const auto can_end = [&](double end) {
    return std::isfinite(end) && (!range->is_logarithmic || end > 0) && (!is_whole || end == std::floor(end));
  };
  if (range->values.empty() && (!can_end(range->low) || !can_end(range->high) || range->low >= range->high)) {
    throw UsageError(
        fmt::format("{} declares the search range {} for '{}'; it must rise, lie above zero if it is "
                    "logarithmic, and have "
                    "whole ends unless the option is any number",
                    record_->owner, spell(*range, is_whole), full));
  }
  record_->searches.push_back({full, spell(*range, is_whole), typed(key).has_value()});
}

Options Options::group(std::string_view key) {
  Options inner = *this;
  inner.prefix_ += std::string(key) + ".";
  if (const auto name = typed(key)) {
    if (inner.given("name")) refuse(key, fmt::format("and {}name both name it; keep one", inner.prefix_));
    record_->given.erase(prefix_ + std::string(key));
    if (*name != "null") record_->given[inner.prefix_ + "name"] = *name;
  }
  return inner;
}

bool Options::given(std::string_view key) const {
  const std::string full = prefix_ + std::string(key);
  return std::ranges::any_of(record_->given, [&](const auto& entry) {
    return entry.first == full || entry.first.starts_with(full + ".");
  });
}

void Options::finish() {
  record_->finished = true;
  std::vector<std::string> keys;
  keys.reserve(record_->declared.size());
  for (const OptionInfo& info : record_->declared) keys.push_back(info.key);
  for (const auto& [key, value] : record_->given) {
    if (std::ranges::find(keys, key) != keys.end()) continue;
    throw UsageError(fmt::format(
        "{} has no option '{}'{}. {}", record_->owner, key,
        record_->given.size() > 1 || key.find('.') != std::string::npos ? " with these settings" : "",
        suggest(key, keys)));
  }
}

void Options::forget_declarations() {
  record_->declared = std::vector<OptionInfo>();
  record_->searches = std::vector<SearchInfo>();
}

const std::vector<OptionInfo>& Options::declared() const { return record_->declared; }
const std::vector<SearchInfo>& Options::searches() const { return record_->searches; }

}  // namespace locogym
