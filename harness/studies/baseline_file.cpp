#include "harness/studies/baseline_file.hpp"

#include <fmt/format.h>

#include "harness/base/atomic_file.hpp"
#include "harness/base/json_input.hpp"
#include "harness/studies/suite_input.hpp"

namespace locogym {

using results::Measurement;

BaselineFile::BaselineFile(std::filesystem::path path)
    : path_(std::move(path)), content_(read_json(path_, "baseline file")) {
  const std::string what = fmt::format("baseline file '{}'", path_.string());
  require_known_keys(content_, {"settings", "seeds", "speed_margin", "strategies", "accepted"}, what);
  seeds = seeds_in(content_, what);
  strategies = strategies_in(content_, "strategies", what);
  settings = content_.value("settings", Json::object());
  if (strategies.empty()) throw UsageError(what + " has no strategies, so it could never fail; add one");
  if (!settings.is_object() || settings.contains("strategy") || settings.contains("seed")) {
    throw UsageError(
        fmt::format("'settings' of {} must be as in a --config file, without strategy and seed", what));
  }
  const Json margin = content_.value("speed_margin", Json());
  if (!margin.is_number() || margin <= 1) {
    throw UsageError(fmt::format("'speed_margin' of {} is {}; give a number above 1", what, dump(margin)));
  }
  speed_margin = margin;
}

Json BaselineFile::request_for(const std::string& strategy, int64_t seed) const {
  Json request = settings;
  request.emplace("devices", "cpu");  // where the same bits are promised
  request.update({{"strategy", std::ranges::find(strategies, strategy, &results::Baseline::name)->strategy},
                  {"seed", seed}});
  return request;
}

std::optional<Measurement> BaselineFile::accepted(const std::string& strategy) const {
  try {
    const Json& found = content_.at("accepted").at(strategy);
    Measurement measurement{found.at("wire_bytes"), found.at("val_loss"), found.at("cost"),
                            found.at("data_hash"), found.value("kernels", "")};
    const bool fits = measurement.wire_bytes.size() == seeds.size() &&
                      measurement.val_loss.size() == seeds.size() && measurement.cost > 0;
    return fits ? std::optional(std::move(measurement)) : std::nullopt;
  } catch (const Json::exception&) {
    return std::nullopt;
  }
}

void BaselineFile::accept(const std::map<std::string, Measurement>& measurements) {
  content_["accepted"] = Json::object();
  for (const auto& [strategy, now] : measurements) {
    content_["accepted"][strategy] = {{"wire_bytes", now.wire_bytes},
                                      {"val_loss", now.val_loss},
                                      {"cost", now.cost},
                                      {"data_hash", now.data_hash}};
    if (!now.kernels.empty()) content_["accepted"][strategy]["kernels"] = now.kernels;
  }
  write_whole_file(path_, dump(content_, 2) + "\n");
}

}  // namespace locogym
