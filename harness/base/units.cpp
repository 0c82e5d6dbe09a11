#include "harness/base/units.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <string>

#include "locogym/error.hpp"

namespace locogym {
namespace {

struct Quantity {
  double number = NAN;  // stays so unless it is finite and not negative
  std::string unit;
};

Quantity split_quantity(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
  double number = 0;
  const auto [rest, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || !std::isfinite(number) || number < 0) return {};
  std::string unit(rest, text.data() + text.size());
  std::erase(unit, ' ');
  return {number, unit};
}

// Moves a leading k, M, G or T from the unit into the number.
Quantity without_prefix(Quantity quantity) {
  if (quantity.unit.size() < 2) return quantity;
  const size_t power = std::string_view("kmgt").find(
      static_cast<char>(std::tolower(static_cast<unsigned char>(quantity.unit.front()))));
  if (power == std::string_view::npos) return quantity;
  return {quantity.number * std::pow(1000.0, static_cast<double>(power + 1)), quantity.unit.substr(1)};
}

bool is_any_of(std::string_view unit, std::initializer_list<std::string_view> spellings) {
  return std::ranges::find(spellings, unit) != spellings.end();
}

[[noreturn]] void refuse_quantity(std::string_view text, std::string_view what, std::string_view wanted) {
  throw UsageError(fmt::format("{} is '{}'; write {}", what, text, wanted));
}

}  // namespace

double parse_bandwidth(std::string_view text, std::string_view what) {
  const auto [number, unit] = without_prefix(split_quantity(text));
  if (number >= 1 && std::isfinite(number)) {
    if (is_any_of(unit, {"bit", "bit/s", "Bit", "Bit/s", "bits/s", "bps", "b/s"})) return number / 8;
    if (unit == "B/s") return number;
  }
  refuse_quantity(text, what, "a rate above zero with its unit, such as 100Mbit, 1Gbit/s or 12.5MB/s");
}

double parse_duration(std::string_view text, std::string_view what) {
  constexpr double kLongest = 1e12;
  const auto [number, unit] = split_quantity(text);
  if (number <= kLongest) {
    if (unit == "s" || (unit.empty() && number == 0)) return number;
    if (unit == "ms") return number / 1e3;
    if (is_any_of(unit, {"us", "\u00b5s", "\u03bcs"})) return number / 1e6;
  }
  refuse_quantity(text, what, "a time with its unit, such as 2s, 20ms or 10us");
}

double parse_bytes(std::string_view text, std::string_view what) {
  const auto [number, unit] = without_prefix(split_quantity(text));
  if (std::isfinite(number) && is_any_of(unit, {"", "B"})) return number;
  refuse_quantity(text, what, "a size such as 1500, 20kB or 1.5GB");
}

}  // namespace locogym
