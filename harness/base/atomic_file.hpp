#pragma once

#include <filesystem>
#include <string_view>

namespace locogym {

// A file that appears whole or not at all, even across a power cut. It is written as PATH.partial, and
// what was at PATH stays until commit(). Errors are std::system_error, naming the file.
class AtomicFile {
 public:
  explicit AtomicFile(std::filesystem::path path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(std::string_view bytes);
  void commit();

 private:
  [[noreturn]] void fail() const;

  std::filesystem::path path_;
  std::filesystem::path partial_;
  int descriptor_;
};

// Creates or replaces the file in one step.
void write_whole_file(const std::filesystem::path& path, std::string_view content);

}  // namespace locogym
