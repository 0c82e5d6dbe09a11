#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "locogym/error.hpp"

namespace locogym {

// Option values as the user typed them, by dotted key.
using Settings = std::map<std::string, std::string, std::less<>>;

// Opens the name of a model of Hugging Face's transformers.
inline constexpr std::string_view kHubPrefix = "hf:";

// A component as the user names it: NAME or NAME:key=value,key.subkey=value. NAME may be a file.
struct Spec {
  std::string name;
  Settings settings;

  static Spec parse(std::string_view text);
  [[nodiscard]] std::string text() const;
};

// The numbers that an option accepts. NaN and infinities never pass.
struct Range {
  double low = -std::numeric_limits<double>::infinity();
  double high = std::numeric_limits<double>::infinity();
  bool excludes_low = false;
  bool excludes_high = false;

  static Range at_least(double low) { return {.low = low}; }
  static Range above(double low) { return {.low = low, .excludes_low = true}; }
  static Range between(double low, double high) { return {.low = low, .high = high}; }
  static Range share() { return {.low = 0, .high = 1, .excludes_low = true}; }   // (0, 1]
  static Range decay() { return {.low = 0, .high = 1, .excludes_high = true}; }  // [0, 1)
};

// The values that `sweep --tune` tries for an option. They are whole numbers unless it was read by number()
// or optional_number().
struct SearchRange {
  double low = 0;
  double high = 0;
  bool is_logarithmic = false;
  std::vector<std::string> values{};  // in place of the ends, each as a user would type it

  static SearchRange linear(double low, double high) { return {low, high, false}; }
  static SearchRange logarithmic(double low, double high) { return {low, high, true}; }
  static SearchRange among(std::vector<std::string> values) { return {.values = std::move(values)}; }
};

// A declared range, as `sweep --vary` spells it: "log:5..200".
struct SearchInfo {
  std::string key;
  std::string values;
  bool is_set = false;  // by the user, so that it is not searched
};

// What reading an option declared. `fallback` and `value` are JSON, except that text is unquoted.
struct OptionInfo {
  std::string key;
  std::string type;  // integer, number, numbers, flag, choice or text
  std::string allowed;
  std::string fallback;
  std::string value;
  std::string help;
};

// A component's options. Reading one declares it, for `locogym list` and for the run's record, and
// throws UsageError on a bad value. Read them all in the constructor: after it the harness calls
// finish(), which refuses any that nobody read.
class Options {
 public:
  // `owner` opens every message, as in "strategy 'diloco'".
  explicit Options(std::string owner, Settings given = {});

  int positive(std::string_view key, int fallback, std::string_view help);
  int64_t integer(std::string_view key, int64_t fallback, Range range, std::string_view help);
  double number(std::string_view key, double fallback, Range range, std::string_view help);
  // As number(), but `null` switches it off.
  std::optional<double> optional_number(std::string_view key, std::optional<double> fallback, Range range,
                                        std::string_view help);
  // A list as long as `fallback`, typed as [0.9,0.95].
  std::vector<double> numbers(std::string_view key, const std::vector<double>& fallback, Range range,
                              std::string_view help);
  bool flag(std::string_view key, bool fallback, std::string_view help);
  std::string choice(std::string_view key, std::string_view fallback, const std::vector<std::string>& choices,
                     std::string_view help);
  std::string text(std::string_view key, std::string_view fallback, std::string_view help);

  // Declares the range of an option that has been read, or with nullopt withdraws it. The last call counts,
  // so a strategy can replace a range that a part of it, such as its optimizer, has declared.
  void search(std::string_view key, const std::optional<SearchRange>& range);

  // The options under "key.", sharing this object's record. `key=x` is short for `key.name=x`.
  Options group(std::string_view key);
  // Whether the user set `key`, or anything under it. Asking does not count as reading.
  [[nodiscard]] bool given(std::string_view key) const;
  // Throws UsageError for a value that only the component can tell is wrong.
  [[noreturn]] void refuse(std::string_view key, std::string_view reason) const;

  void finish();
  // Empties declared() and searches(), which thousands of nodes need not each keep.
  void forget_declarations();
  [[nodiscard]] const std::vector<OptionInfo>& declared() const;
  [[nodiscard]] const std::vector<SearchInfo>& searches() const;

 private:
  struct Record;

  [[nodiscard]] std::optional<std::string> typed(std::string_view key) const;
  void declare(OptionInfo info);

  std::shared_ptr<Record> record_;
  std::string prefix_;
};

// "Did you mean 'x'? " when one of `known` is a near miss for `word`, then the list of choices.
std::string suggest(std::string_view word, const std::vector<std::string>& known);

}  // namespace locogym
