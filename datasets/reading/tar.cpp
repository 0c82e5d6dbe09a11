#include "datasets/reading/tar.hpp"

#include <archive.h>
#include <archive_entry.h>
#include <fmt/format.h>

#include <memory>

#include "datasets/reading/bytes.hpp"
#include "locogym/error.hpp"

namespace locogym::datasets {

std::map<std::string, std::string> read_tar(const std::filesystem::path& file,
                                            bool (*is_wanted)(std::string_view name)) {
  constexpr int64_t kEndMarkBytes = 512;
  const Bytes content = map_unpacked(file);
  const int64_t size = std::ssize(content.view);
  const std::unique_ptr<archive, int (*)(archive*)> tar(archive_read_new(), archive_read_free);
  const auto refusal = [&](const char* cause) {
    return UsageError(
        fmt::format("{} is a truncated or damaged tar archive, which ends at byte {}: {}. Copy it again.",
                    named(file), size, cause != nullptr ? cause : "it cannot be read"));
  };
  // No filter is enabled, and only filters start other programs.
  archive_read_support_format_tar(tar.get());
  if (archive_read_open_memory(tar.get(), content.view.data(), content.view.size()) != ARCHIVE_OK)
    throw refusal(archive_error_string(tar.get()));

  std::map<std::string, std::string> members;
  archive_entry* entry = nullptr;
  for (int status = 0; (status = archive_read_next_header(tar.get(), &entry)) != ARCHIVE_EOF;) {
    // A name that the locale cannot spell draws a warning.
    if (status != ARCHIVE_OK && status != ARCHIVE_WARN) throw refusal(archive_error_string(tar.get()));
    const char* path = archive_entry_pathname(entry);
    const std::string name = std::filesystem::path(path != nullptr ? path : "").filename();
    if (!is_wanted(name)) continue;
    if (archive_entry_size(entry) > size)
      throw refusal(fmt::format("'{}' is longer than that", name).c_str());
    std::string& bytes = members[name];
    bytes.resize(archive_entry_size(entry));
    if (archive_read_data(tar.get(), bytes.data(), bytes.size()) != std::ssize(bytes))
      throw refusal(archive_error_string(tar.get()));
  }
  // libarchive takes a cut between two members for the end.
  if (archive_read_header_position(tar.get()) + kEndMarkBytes > size) throw refusal("it has no end mark");
  return members;
}

}  // namespace locogym::datasets
