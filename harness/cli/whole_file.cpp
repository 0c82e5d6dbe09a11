#include "harness/cli/whole_file.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <fstream>

namespace locogym::cli {

void write_whole_file(const std::filesystem::path& path, std::string_view content) {
  const std::filesystem::path target = std::filesystem::weakly_canonical(path);  // a link stays a link
  const std::string draft = fmt::format("{}.{}.tmp", target.string(), getpid());
  std::ofstream stream(draft, std::ios::binary);
  stream << content;
  stream.close();
  if (stream && std::rename(draft.c_str(), target.c_str()) == 0) return;
  const int cause = errno;
  std::remove(draft.c_str());
  throw std::system_error(cause, std::generic_category(), fmt::format("cannot write '{}'", path.string()));
}

}  // namespace locogym::cli
