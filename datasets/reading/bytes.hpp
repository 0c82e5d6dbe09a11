#pragma once

#include <cstring>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

namespace locogym::datasets {

// A file's content, which lives as long as any copy of this.
struct Bytes {
  std::string_view view;
  std::shared_ptr<const void> owner;
  bool is_mapped = false;
};

// Each of these unpacks gzip, zstd and xz, and throws UsageError naming a file that is unreadable or damaged.
std::string read_unpacked(const std::filesystem::path& file);
// At most `count` bytes from the start.
std::string read_head(const std::filesystem::path& file, size_t count);
// Memory-mapped for scattered reads, unless it has to be unpacked.
Bytes map_unpacked(const std::filesystem::path& file);
// The bytes as they are stored, memory-mapped.
Bytes map_stored(const std::filesystem::path& file);
// The same for scattered reads.
Bytes map_scattered(const std::filesystem::path& file);

// `error` is an errno.
[[noreturn]] void refuse_unreadable(const std::filesystem::path& file, int error);

// "data file 'x'", to open a message.
std::string named(const std::filesystem::path& file);

template <class T>
T little_endian_at(std::string_view bytes, size_t offset) {
  T value;
  std::memcpy(&value, bytes.data() + offset, sizeof value);
  return value;
}

}  // namespace locogym::datasets
