#pragma once

#include <filesystem>
#include <string_view>

namespace locogym {

// A new private folder, removed with all in it when this object goes.
class TemporaryFolder {
 public:
  // Throws UsageError if `parent` cannot be written.
  explicit TemporaryFolder(const std::filesystem::path& parent = std::filesystem::temp_directory_path());
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  // Returns the new file's path.
  [[nodiscard]] std::filesystem::path write(const std::filesystem::path& name, std::string_view bytes) const;

 private:
  std::filesystem::path path_;
};

}  // namespace locogym
