#include "harness/plugins/run_data.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "locogym/dataset.hpp"

namespace locogym {

bool data_takes(const Spec& data, std::string_view option) {
  const std::vector<OptionInfo> options =
      options_of_builtin_data(names_data_files(data) ? "files" : data.name);
  return std::ranges::count(options, option, &OptionInfo::key) > 0;
}

Built<Dataset> open_run_data(Spec data, const Sharding& sharding) {
  const auto set = [&](const std::string& key, const std::string& value) {
    if (const std::string& own = data.settings.emplace(key, value).first->second; own != value) {
      throw UsageError(fmt::format("sharding '{}' needs {}={} of the data, which has {}; leave that out",
                                   sharding.name(), key, value, own));
    }
  };
  if (!sharding.field.empty()) {
    if (!data_takes(data, "domain_field")) {
      throw UsageError(
          fmt::format("sharding '{}' needs records with the field '{}', and the data '{}' has none. Give "
                      "JSON Lines, Parquet or Arrow, or try by-file.",
                      sharding.name(), sharding.field, data.name));
    }
    set("domain_field", sharding.field);
  }
  if (sharding.kind == Sharding::Kind::by_file && data_takes(data, "domains")) set("domains", "files");
  Built<Dataset> built = build_dataset(data);

  // Of images it mixes the classes, and of text by default the files.
  if (sharding.kind != Sharding::Kind::dirichlet || data.settings.contains("domain_field") ||
      data.settings.contains("domains") || !data_takes(data, "domains") ||
      built.object->shape().vocabulary == 0)
    return built;
  built = {};
  set("domains", "files");
  return build_dataset(data);
}

}  // namespace locogym
