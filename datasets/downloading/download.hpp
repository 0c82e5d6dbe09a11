#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

namespace locogym::datasets {

// A file that is kept in the cache.
struct RemoteFile {
  std::string address;
  std::filesystem::path place;
  // Throws UsageError, with the reason, unless the file at this path is the right one.
  std::function<void(const std::filesystem::path&)> check;
  // If not empty, the hub's client fetches it from this repository, under the name of its place.
  std::string hub_repository{};
  std::string hub_kind{};  // model or dataset
};

// Checks the files that are in place and downloads the others. A file appears only whole and checked, and
// several processes may ask for it at once. Throws UsageError, saying which files to put where.
void fetch(const std::vector<RemoteFile>& files);

// A check that passes the file with this SHA-256, or one that unpacks to `unpacked_sha256`.
std::function<void(const std::filesystem::path&)> has_sha256(std::string sha256,
                                                             std::string unpacked_sha256 = "");

}  // namespace locogym::datasets
