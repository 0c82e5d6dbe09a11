#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>

namespace locogym::datasets {

// The content of an archive's wanted members, by their names without folders. It may be gzipped. Throws
// UsageError, naming `file`, if it is truncated or damaged.
std::map<std::string, std::string> read_tar(const std::filesystem::path& file,
                                            bool (*is_wanted)(std::string_view name));

}  // namespace locogym::datasets
