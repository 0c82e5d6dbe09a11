#include "harness/plugins/code.hpp"

#include <fmt/format.h>
#include <sys/stat.h>

#include "locogym/files.hpp"
#include "locogym/hash.hpp"

namespace locogym {

namespace fs = std::filesystem;

namespace {

constexpr std::string_view kInLargeFilesStamp = " bytes at ";

std::string stamp_of(const fs::path& file) {
  struct stat status{};
  if (stat(file.c_str(), &status) != 0) return "";
  return fmt::format("{}{}{}", status.st_size, kInLargeFilesStamp,
                     status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec);
}

}  // namespace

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
  FileHashes files = read->hashes();
  std::erase_if(files, [](const auto& each) { return each.second.empty(); });
  return files.empty() ? sha256 : Sha256().add(sha256).add(dump(files)).hex();
}

Json Code::json() const {
  if (revision) return {{"revision", *revision}};
  return {{"sha256", sha256},        {"component", component}, {"sandboxed", sandboxed},
          {"files", read->hashes()}, {"folder", folder()},     {"working_folder", fs::current_path() / ""}};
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
    const bool is_large = then.find(kInLargeFilesStamp) != std::string::npos;
    if ((is_large ? stamp_of(file.parent_path() / name) : present_hash(name)) != then)
      changed.push_back(name);
  }
  return changed;
}

}  // namespace locogym
