#pragma once

// From a path that the user typed to all that `ls` shows there and below.

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "datasets/reading/listing.hpp"

namespace locogym::datasets {

// The same for every link to one file.
using FileIdentity = std::pair<dev_t, ino_t>;

std::optional<FileIdentity> identity_of(const std::string& path);

struct Entry {
  std::string path;
  FileIdentity identity{};
  int64_t bytes = 0;
  bool is_pipe = false;
  bool is_behind_link = false;  // to a folder
  std::string flaw{};           // why it cannot be read, if it cannot; it follows "is"
};

enum class FolderLinks : uint8_t { follow, leave_out };

// `path` is a file, a folder or a glob. The entries are in byte order of their paths, without hidden ones.
// What cannot be data whatever its name, such as a loop of links, goes to `left_out`. Throws UsageError if
// there is no entry.
std::vector<Entry> entries_at(std::string path, FolderLinks links, std::vector<LeftOut>& left_out);

}  // namespace locogym::datasets
