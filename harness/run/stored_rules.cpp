#include "harness/run/stored_rules.hpp"

#include <fmt/format.h>
#include <algorithm>

#include "harness/base/json_input.hpp"
#include "harness/base/messages.hpp"
#include "harness/engine/run_config.hpp"
#include "harness/plugins/catalogue.hpp"
#include "locogym/dataset.hpp"
#include "locogym/rule.hpp"

namespace locogym {
namespace {

Settings resolved_options(const Spec& strategy) {
  const Provenance provenance = find_strategy(strategy).provenance;
  return spec_from_json(resolved_json(provenance.name, provenance.options), "the strategy").settings;
}

// `optimizer=sgd` sets optimizer.name.
bool sets(const Settings& given, std::string_view key) {
  return given.contains(key) || (key.ends_with(".name") && given.contains(key.substr(0, key.rfind('.'))));
}

Json with_settings(Spec spec, Settings more) {
  spec.settings.merge(more);
  return {{"name", spec.name}, {"options", spec.settings}};
}

bool has_hash(const Spec& data, const Json& hash) {
  try {
    return hash == build_dataset(data).object->content_hash();
  } catch (const UsageError&) {
    return false;
  }
}

// Whether `request` is a copy of a run's recorded config, from before its strategy had the option `rule`.
bool is_record_without_rule(const Json& request) {
  const RunConfig defaults(Json::object());
  for (const auto& [key, value] : defaults.recorded.items()) {
    if (!request.contains(key)) return false;
  }
  if (!request.value("strategy", Json()).is_object()) return false;
  const Spec asked = spec_from_json(request["strategy"], "'strategy'");
  if (form_of(asked.name) != Form::other || asked.settings.contains("rule")) return false;
  Settings now = resolved_options(asked);
  if (!asked.settings.contains("wire")) now.erase("wire");  // which came later still
  return now.contains("rule") && now.size() == asked.settings.size() + 1;
}

// The options to add to `asked` for it to be the strategy that a run recorded as `recorded`: those that it
// leaves to a default which was another then. Empty for a user's own code, whose hash speaks for it.
Settings changed_defaults(const Spec& asked, const Json& recorded) {
  const Form form = form_of(asked.name);
  if (form != Form::other && form != Form::json) return {};
  const Settings given = form == Form::json ? stack_from_file(asked).settings : asked.settings;
  const Settings now = resolved_options(asked);
  Settings then = spec_from_json(recorded, "the recorded strategy").settings;
  then.emplace("rule", kFirstRule);
  std::erase_if(then, [&](const auto& option) {
    const auto current = now.find(option.first);
    return current == now.end() || current->second == option.second || sets(given, option.first);
  });
  return then;
}

}  // namespace

Json with_recorded_rules(Json request, const Json& config) {
  const RunConfig asked(request);
  if (const Settings changed = changed_defaults(asked.strategy, config.at("strategy")); !changed.empty())
    request["strategy"] = with_settings(asked.strategy, changed);
  if (form_of(asked.model.name) == Form::python && !config.contains("/model/options/rule"_json_pointer))
    request["model"] = with_settings(asked.model, {{"rule", kFirstRule}});
  return request;
}

Json with_recorded_files(Json request, const Json& header) {
  if (header.contains("format") || header.at("config").at("data").at("name") != "files") return request;
  const Spec data = RunConfig(request).data;
  if (has_hash(data, header.at("data_hash"))) return request;
  const Json whole = with_settings(data, {{"split", "tail"}});
  if (has_hash(spec_from_json(whole, "'data'"), header.at("data_hash"))) request["data"] = whole;
  return request;
}

Json read_config(const std::string& file, const std::vector<std::string>& keys, bool keeps_rule) {
  Json request = read_json(file, "config file");
  require_known_keys(request, keys, fmt::format("config file '{}'", file));
  if (!is_record_without_rule(request) || !keeps_rule) return request;
  request["strategy"] = with_recorded_rules(request, request)["strategy"];
  print_message(fmt::format(
      "config file '{}' is the record of a run of locogym 1.0, and keeps its rule; for the authors', add "
      "\"rule\": \"authors\" to the strategy's options",
      file));
  return request;
}

}  // namespace locogym
