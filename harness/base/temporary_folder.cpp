#include "harness/base/temporary_folder.hpp"

#include <fmt/format.h>

#include <cstring>
#include <fstream>

#include "locogym/error.hpp"

namespace locogym {

TemporaryFolder::TemporaryFolder(const std::filesystem::path& parent) {
  std::string pattern = std::filesystem::absolute(parent) / "locogym-XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr) {
    throw UsageError(fmt::format("cannot write in '{}': {}", parent.string(), std::strerror(errno)));
  }
  path_ = pattern;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::filesystem::path TemporaryFolder::write(const std::filesystem::path& name,
                                             std::string_view bytes) const {
  std::filesystem::path file = path_ / name;
  std::ofstream stream(file, std::ios::binary);
  if (!(stream << bytes).flush()) {
    throw std::runtime_error(fmt::format("cannot write '{}': {}", file.string(), std::strerror(errno)));
  }
  return file;
}

}  // namespace locogym
