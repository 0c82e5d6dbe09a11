#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

namespace locogym::datasets {

// Bytes that are read once, from start to end.
class ByteSource {
 public:
  virtual ~ByteSource() = default;

  // Appends `count` bytes, or what is left; false if nothing is. Throws UsageError if they are damaged.
  bool append_to(std::string& bytes, size_t count);

 private:
  // Some bytes; 0 only at the end.
  virtual size_t read(char* into, size_t most) = 0;
};

enum class Packing : uint8_t { none, gzip, zstd, xz };

inline constexpr std::array<std::string_view, 4> kPackedEndings{".gz", ".zst", ".zstd", ".xz"};

// By a file's first bytes as they are stored.
Packing packing_of(std::string_view head);
Packing packing_of_file(const std::filesystem::path& file);  // none for a pipe
// The name without one of those endings.
std::string_view without_packing(std::string_view name);

// A file's content. A pipe can be unpacked only from gzip.
std::unique_ptr<ByteSource> unpacked(const std::filesystem::path& file);

}  // namespace locogym::datasets
