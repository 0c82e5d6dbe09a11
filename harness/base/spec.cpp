#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <filesystem>
#include <numeric>

#include "locogym/options.hpp"

namespace locogym {
namespace {

std::string trimmed(std::string_view text) {
  const size_t first = text.find_first_not_of(" \t");
  if (first == std::string_view::npos) return {};
  return std::string(text.substr(first, text.find_last_not_of(" \t") - first + 1));
}

bool is_file(std::string_view name) {
  std::error_code ignored;
  return std::filesystem::exists(name, ignored);
}

// The colon that ends the name: the first after any kHubPrefix, unless a later one follows the name of a
// file.
size_t end_of_name(std::string_view text) {
  if (is_file(text)) return std::string_view::npos;
  for (size_t colon = text.rfind(':'); colon != std::string_view::npos && colon > 0;
       colon = text.rfind(':', colon - 1)) {
    if (is_file(text.substr(0, colon))) return colon;
  }
  return text.find(':', text.starts_with(kHubPrefix) ? kHubPrefix.size() : 0);
}

// Splits at commas, except those inside [ ] or ( ).
std::vector<std::string> split_settings(std::string_view text) {
  std::vector<std::string> items(1);
  int depth = 0;
  for (const char c : text) {
    if (c == '[' || c == '(') ++depth;
    if (c == ']' || c == ')') --depth;
    if (c == ',' && depth <= 0) {
      items.emplace_back();
    } else {
      items.back() += c;
    }
  }
  return items;
}

// Edit distance without regard to case, a swap of neighbours counting as one edit.
size_t edit_distance(std::string_view a, std::string_view b) {
  const auto same = [](unsigned char x, unsigned char y) { return std::tolower(x) == std::tolower(y); };
  std::vector<size_t> older;
  std::vector<size_t> previous(b.size() + 1);
  std::iota(previous.begin(), previous.end(), 0);
  for (size_t i = 1; i <= a.size(); ++i) {
    std::vector<size_t> row(b.size() + 1, i);
    for (size_t j = 1; j <= b.size(); ++j) {
      row[j] =
          std::min({previous[j] + 1, row[j - 1] + 1, previous[j - 1] + (same(a[i - 1], b[j - 1]) ? 0 : 1)});
      if (i > 1 && j > 1 && same(a[i - 1], b[j - 2]) && same(a[i - 2], b[j - 1])) {
        row[j] = std::min(row[j], older[j - 2] + 1);
      }
    }
    older = std::exchange(previous, std::move(row));
  }
  return previous.back();
}

}  // namespace

Spec Spec::parse(std::string_view text) {
  const size_t colon = end_of_name(text);
  Spec spec{.name = std::string(text.substr(0, colon)), .settings = {}};
  if (spec.name.empty()) {
    throw UsageError(fmt::format("'{}' has no name; write NAME or NAME:key=value,key=value", text));
  }
  if (colon == std::string_view::npos) return spec;
  for (const std::string& item : split_settings(text.substr(colon + 1))) {
    const size_t equals = item.find('=');
    const std::string key = trimmed(std::string_view(item).substr(0, equals));
    if (equals == std::string::npos || key.empty()) {
      throw UsageError(fmt::format(
          "'{}' in '{}' is not key=value; write NAME:key=value,key=value, decimals with a point and lists "
          "as [a,b]",
          item, text));
    }
    if (!spec.settings.emplace(key, trimmed(std::string_view(item).substr(equals + 1))).second) {
      throw UsageError(fmt::format("'{}' sets '{}' twice; keep one", text, key));
    }
  }
  return spec;
}

std::string Spec::text() const {
  std::string result = name;
  char separator = ':';
  for (const auto& [key, value] : settings) {
    result += fmt::format("{}{}={}", std::exchange(separator, ','), key, value);
  }
  return result;
}

std::string suggest(std::string_view word, const std::vector<std::string>& known) {
  constexpr size_t kMostListed = 40;
  if (known.empty()) return "There are none to choose from.";
  const std::string* nearest = nullptr;
  size_t least = std::max<size_t>(2, word.size() / 3) + 1;
  for (const std::string& candidate : known) {
    // "lr" most likely means "optimizer.lr".
    const bool is_leaf = candidate.ends_with("." + std::string(word));
    const size_t distance = is_leaf ? 0 : edit_distance(word, candidate);
    if (distance < least && (distance < word.size() || distance == 0)) {
      least = distance;
      nearest = &candidate;
    }
  }
  std::string advice = nearest != nullptr ? fmt::format("Did you mean '{}'? ", *nearest) : "";
  const auto listed = static_cast<ptrdiff_t>(std::min(known.size(), kMostListed));
  return advice + fmt::format("Choose from: {}{}.", fmt::join(known.begin(), known.begin() + listed, ", "),
                              known.size() > kMostListed ? " and more" : "");
}

}  // namespace locogym
