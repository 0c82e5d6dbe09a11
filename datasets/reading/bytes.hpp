#pragma once

#include <cstring>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

struct gzFile_s;

namespace locogym::datasets {

// A file's content, which lives as long as any copy of this.
struct Bytes {
  std::string_view view;
  std::shared_ptr<const void> owner;
  bool is_mapped = false;
};

// Reads a file or a pipe from start to end, and unpacks it if it is gzip.
class Unpacker {
 public:
  explicit Unpacker(std::filesystem::path file);

  // Appends `count` bytes, or what is left; false if nothing is. Throws UsageError if the file is damaged.
  bool append_to(std::string& bytes, size_t count);

 private:
  std::filesystem::path file_;
  std::unique_ptr<gzFile_s, int (*)(gzFile_s*)> stream_;
};

// Each of these unpacks gzip, and throws UsageError naming a file that is unreadable or damaged.
std::string read_unpacked(const std::filesystem::path& file);
// At most `count` bytes from the start.
std::string read_head(const std::filesystem::path& file, size_t count);
// Memory-mapped for scattered reads, unless it has to be unpacked.
Bytes map_unpacked(const std::filesystem::path& file);
// The bytes as they are stored, memory-mapped.
Bytes map_stored(const std::filesystem::path& file);

// "data file 'x'", to open a message.
std::string named(const std::filesystem::path& file);

template <class T>
T little_endian_at(std::string_view bytes, size_t offset) {
  T value;
  std::memcpy(&value, bytes.data() + offset, sizeof value);
  return value;
}

}  // namespace locogym::datasets
