#include "harness/host/keywords.hpp"

#include <fmt/format.h>

#include <cmath>

#include "harness/base/json_input.hpp"
#include "harness/host/message.hpp"

namespace locogym {
namespace {

Range range_in(const Json& keyword) {
  const Json& ends = keyword.at("range");
  const Range any;
  return {ends.value("low", any.low), ends.value("high", any.high), ends.at("excludes_low"),
          ends.at("excludes_high")};
}

void read_keyword(const Json& keyword, Options& options) {
  const std::string key = keyword.at("key");
  const std::string type = keyword.at("type");
  const std::string help = keyword.at("help");
  const Json& fallback = keyword.at("default");
  if (keyword.at("is_required") && !options.given(key)) options.refuse(key, "has no default; set it");
  if (type == "integer") {
    options.integer(key, fallback, range_in(keyword), help);
  } else if (type == "number") {
    options.number(key, fallback, range_in(keyword), help);
  } else if (type == "optional integer" || type == "optional number") {
    const auto value = options.optional_number(
        key, fallback.is_null() ? std::nullopt : std::optional(fallback.get<double>()), range_in(keyword),
        help);
    if (type == "optional integer" && value && *value != std::floor(*value))
      options.refuse(key, "must be a whole number, or null for none");
  } else if (type == "numbers") {
    options.numbers(key, fallback, range_in(keyword), help);
  } else if (type == "flag") {
    options.flag(key, fallback, help);
  } else if (type == "choice") {
    options.choice(key, fallback.get<std::string>(), keyword.at("choices"), help);
  } else {
    options.text(key, fallback.get<std::string>(), help);
  }
  if (const Json& search = keyword.at("search"); !search.is_null())
    options.search(key, SearchRange{search.at("low"), search.at("high"), search.at("is_logarithmic"),
                                    search.at("values")});
}

}  // namespace

Json read_keywords(const Json& declared, Options& options) {
  constexpr size_t kMostKeywords = 1000;
  constexpr size_t kLongestKeyword = 8000;
  if (!declared.is_array() || declared.size() > kMostKeywords ||
      std::ranges::any_of(declared,
                          [](const Json& keyword) { return dump(keyword).size() > kLongestKeyword; }))
    throw MalformedMessage("its options are too many or too long");
  const size_t earlier = options.declared().size();
  for (const Json& keyword : declared) read_keyword(keyword, options);
  options.finish();
  Json given = Json::object();
  for (const OptionInfo& option : std::span(options.declared()).subspan(earlier)) {
    if (options.given(option.key)) given[option.key] = typed_value(option, option.value);
  }
  return given;
}

void refuse_option_of_object(const std::string& file, const char* variable, const std::string& key) {
  throw UsageError(
      fmt::format("in '{0}', {1} is an object, which takes no options; set '{2}' where it is built, or make "
                  "{1} its class",
                  file, variable, key));
}

}  // namespace locogym
