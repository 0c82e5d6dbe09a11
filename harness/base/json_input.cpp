#include "harness/base/json_input.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "locogym/files.hpp"

namespace locogym {
namespace {

constexpr uintmax_t kMostJsonBytes = 256'000'000;
constexpr int kMostJsonDepth = 64;

void flatten_into(Settings& settings, const std::string& key, const Json& value, std::string_view what) {
  const bool is_list_of_numbers =
      value.is_array() && std::ranges::all_of(value, [](const Json& item) { return item.is_number(); });
  if (value.is_structured() && !is_list_of_numbers) {
    for (const auto& [name, item] : value.items()) {
      flatten_into(settings, key.empty() ? name : fmt::format("{}.{}", key, name), item, what);
    }
  } else if (!settings.emplace(key, value.is_string() ? value.get<std::string>() : value.dump()).second) {
    throw UsageError(fmt::format("{} sets '{}' twice; keep one", what, key));
  }
}

}  // namespace

void require_small_file(const std::filesystem::path& path, std::string_view what, uintmax_t most_bytes,
                        std::string_view remedy) {
  std::error_code unknown;
  if (const uintmax_t size = std::filesystem::file_size(path, unknown); !unknown && size > most_bytes) {
    throw UsageError(fmt::format("{} '{}' has {} bytes; the limit is {}. {}", what, path.string(), size,
                                 most_bytes, remedy));
  }
}

Json read_json(const std::filesystem::path& path, std::string_view what) {
  const std::string source = fmt::format("{} '{}'", what, path.string());
  require_small_file(path, what, kMostJsonBytes, "Check that it is the right file.");
  std::vector<std::set<std::string>> open_objects;
  const auto inspect = [&](int depth, Json::parse_event_t event, const Json& parsed) {
    if (depth > kMostJsonDepth) {
      throw UsageError(fmt::format("{} nests deeper than the limit of {}", source, kMostJsonDepth));
    }
    if (event == Json::parse_event_t::object_start) open_objects.emplace_back();
    if (event == Json::parse_event_t::object_end) open_objects.pop_back();
    if (event == Json::parse_event_t::key && !open_objects.back().insert(parsed.get<std::string>()).second) {
      throw UsageError(fmt::format("{} has the key {} twice; keep one", source, parsed.dump()));
    }
    return true;
  };
  try {
    return Json::parse(read_text(path, what), inspect, /*allow_exceptions=*/true, /*ignore_comments=*/true);
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();
    throw UsageError(fmt::format("{} is not valid JSON: {}", source, message.substr(message.find("] ") + 2)));
  }
}

void require_known_keys(const Json& object, const std::vector<std::string>& keys, std::string_view what) {
  if (!object.is_object()) {
    throw UsageError(fmt::format("{} must be a JSON object, {{...}}, not {}", what, object.type_name()));
  }
  for (const auto& [key, value] : object.items()) {
    if (std::ranges::find(keys, key) != keys.end()) continue;
    throw UsageError(fmt::format("{} has the unknown key '{}'. {}", what, key, suggest(key, keys)));
  }
}

Settings settings_from_json(const Json& object, std::string_view what) {
  if (!object.is_object()) {
    throw UsageError(fmt::format("{} must be a JSON object, {{...}}, not {}", what, object.type_name()));
  }
  Settings settings;
  flatten_into(settings, "", object, what);
  return settings;
}

Spec spec_from_json(const Json& value, std::string_view what) {
  if (value.is_string()) return Spec::parse(value.get<std::string>());
  if (!value.is_object() || !value.contains("name") || !value["name"].is_string()) {
    throw UsageError(
        fmt::format(R"({} must be "NAME:key=value" or {{"name": "NAME", "options": {{...}}}})", what));
  }
  require_known_keys(value, {"name", "options"}, what);
  return {value["name"].get<std::string>(),
          settings_from_json(value.value("options", Json::object()), fmt::format("the options of {}", what))};
}

Json typed_value(const OptionInfo& option, const std::string& text) {
  return option.type == "text" || option.type == "choice" ? Json(text) : Json::parse(text);
}

Json resolved_json(const std::string& name, const std::vector<OptionInfo>& options) {
  Json values = Json::object();
  for (const OptionInfo& option : options) {
    Json* place = &values;
    std::string_view key = option.key;
    // A key whose stem is itself an option, as "a.b" beside "a", stays dotted.
    for (size_t dot = key.find('.'); dot != std::string_view::npos; dot = key.find('.')) {
      Json& inner = (*place)[std::string(key.substr(0, dot))];
      if (!inner.is_null() && !inner.is_object()) break;
      place = &inner;
      key.remove_prefix(dot + 1);
    }
    (*place)[std::string(key)] = typed_value(option, option.value);
  }
  return {{"name", name}, {"options", values}};
}

}  // namespace locogym
