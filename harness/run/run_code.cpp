#include "harness/run/run_code.hpp"

#include "harness/plugins/compiler.hpp"

namespace locogym {

Json json_of(const RunCode& code, int harness_revision) {
  Json all{{"harness", {{"revision", harness_revision}}}};
  for (const auto& [part, own] : code) all[part] = own.json();
  return all;
}

bool is_source_file(const Code& code, const std::string& name) {
  return form_of(code.file) != Form::python || form_of(name) == Form::python ||
         form_of(name) == Form::library;
}

std::optional<std::string> pool_files_read(const RunCode& code, Cluster& cluster) {
  std::optional<std::string> disputed;
  for (const auto& [part, own] : code) {
    for (const std::string& theirs : cluster.all_gather(dump(own.read->hashes())))
      own.read->add(Json::parse(theirs));
    for (const auto& [name, sha256] : own.read->hashes()) {
      if (sha256 == FilesRead::kChangedMeanwhile && is_source_file(own, name)) disputed = name;
    }
  }
  return disputed;
}

}  // namespace locogym
