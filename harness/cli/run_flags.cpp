#include "harness/cli/run_flags.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "harness/engine/run_config.hpp"
#include "harness/run/stored_rules.hpp"

namespace locogym::cli {

RunFlags::RunFlags(CLI::App& app, const std::vector<std::string>& left_out) {
  for (const OptionInfo& key : RunConfig::keys()) {
    if (std::ranges::find(left_out, key.key) != left_out.end()) continue;
    std::string flag = "--" + key.key;
    std::ranges::replace(flag, '_', '-');
    const bool has_fixed_default =
        key.help.find("by default") == std::string::npos && key.fallback != "null" && !key.fallback.empty();
    const std::string help = has_fixed_default ? fmt::format("{} [{}]", key.help, key.fallback) : key.help;
    const bool is_number = key.type == "integer" || key.type == "number";
    flags_[key.key] = key.type == "flag"
                          ? app.add_flag(flag)->description(key.help)
                          : app.add_option(flag)->description(help)->type_name(is_number ? "N" : "TEXT");
  }
  app.add_option("--config", config_file_, "these settings as a JSON object; flags override it")
      ->type_name("FILE");
}

Json RunFlags::request() const {
  Json request = Json::object();
  if (!config_file_.empty()) {
    std::vector<std::string> keys = RunConfig::kKeysWithoutFlags;
    for (const auto& [key, flag] : flags_) keys.push_back(key);
    request = read_config(config_file_, keys,
                          /*keeps_rule=*/!flags_.contains("strategy") || flags_.at("strategy")->count() == 0);
  }
  for (const auto& [key, flag] : flags_) {
    if (flag->count() > 0) RunConfig::lay_over(request, key, flag->as<std::string>());
  }
  return request;
}

}  // namespace locogym::cli
