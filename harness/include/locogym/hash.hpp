#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

namespace locogym {

class Sha256 {
 public:
  Sha256();

  Sha256& add(const void* bytes, size_t size);
  Sha256& add(std::string_view bytes) { return add(bytes.data(), bytes.size()); }
  // 64 lower-case hex digits. It ends the computation.
  std::string hex();

 private:
  std::shared_ptr<void> context_;
};

// The SHA-256 of a file of any size, in hex. Throws UsageError if it cannot be read.
std::string hash_of_file(const std::filesystem::path& file);

}  // namespace locogym
