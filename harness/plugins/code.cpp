#include "harness/plugins/code.hpp"

#include "locogym/files.hpp"
#include "locogym/hash.hpp"

namespace locogym {

namespace fs = std::filesystem;

void FilesRead::add(const FileHashes& more) {
  const std::scoped_lock lock(mutex_);
  for (const auto& [name, sha256] : more) {
    std::string& known = hashes_.emplace(name, sha256).first->second;
    if (known != sha256) known = kChangedMeanwhile;
  }
}

void FilesRead::note_written(const std::string& name) {
  const std::scoped_lock lock(mutex_);
  written_.insert(name);
}

FileHashes FilesRead::hashes() const {
  const std::scoped_lock lock(mutex_);
  FileHashes inputs = hashes_;
  std::erase_if(inputs, [&](const auto& file) { return written_.contains(file.first); });
  return inputs;
}

Code Code::of_file(const fs::path& file) {
  return {.sha256 = Sha256().add(read_bytes(file, "source file")).hex(), .file = fs::absolute(file)};
}

std::string Code::whole_hash() const {
  const FileHashes files = read->hashes();
  return files.empty() ? sha256 : Sha256().add(sha256).add(dump(files)).hex();
}

Json Code::json() const {
  if (revision) return {{"revision", *revision}};
  return {{"sha256", sha256}, {"component", component}, {"sandboxed", sandboxed}, {"files", read->hashes()}};
}

std::string Code::name_of(const fs::path& other) const {
  // Not normalised, so that "../common.hpp" stays relative if it was reached from the folder.
  const std::string folder = file.parent_path() / "";
  return other.string().starts_with(folder) ? other.string().substr(folder.size()) : other.string();
}

std::string Code::present_hash(const std::string& name) const {
  const fs::path path = file.parent_path() / name;
  std::error_code absent;
  return fs::is_regular_file(path, absent) ? Sha256().add(read_bytes(path, "file")).hex() : "";
}

std::vector<std::string> Code::changed_among(const FileHashes& files) const {
  std::vector<std::string> changed;
  for (const auto& [name, then] : files) {
    if (present_hash(name) != then) changed.push_back(name);
  }
  return changed;
}

}  // namespace locogym
