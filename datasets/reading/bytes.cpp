#include "datasets/reading/bytes.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cstdio>
#include <system_error>

#include "datasets/reading/unpacker.hpp"
#include "locogym/error.hpp"
#include "locogym/files.hpp"

static_assert(std::endian::native == std::endian::little, "token files are read in place");

namespace locogym::datasets {

void refuse_unreadable(const std::filesystem::path& file, int error) {
  if (error == ENOENT) read_bytes(file, "data file");  // throws, with the nearest spelling
  throw UsageError(fmt::format("cannot read {}: {}", named(file), std::generic_category().message(error)));
}

std::string named(const std::filesystem::path& file) { return fmt::format("data file '{}'", file.string()); }

std::string read_head(const std::filesystem::path& file, size_t count) {
  const Bytes stored = map_stored(file);
  if (packing_of(stored.view) == Packing::none) return std::string(stored.view.substr(0, count));
  std::string bytes;
  unpacked(file)->append_to(bytes, count);
  return bytes;
}

std::string read_unpacked(const std::filesystem::path& file) {
  std::error_code ignored;
  return std::filesystem::is_fifo(file, ignored) ? read_bytes(file, "data file")
                                                 : read_head(file, std::string::npos);
}

Bytes map_stored(const std::filesystem::path& file) {
  const int descriptor = open(file.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) refuse_unreadable(file, errno);
  const off_t size = lseek(descriptor, 0, SEEK_END);
  void* start = size > 0 ? mmap(nullptr, size, PROT_READ, MAP_SHARED, descriptor, 0) : nullptr;
  const int error = errno;
  close(descriptor);
  if (size < 0 || start == MAP_FAILED) refuse_unreadable(file, error);
  if (size == 0) return {};
  return {{static_cast<const char*>(start), static_cast<size_t>(size)},
          std::shared_ptr<void>(start, [size](void* mapping) { munmap(mapping, size); }),
          true};
}

Bytes map_scattered(const std::filesystem::path& file) {
  constexpr size_t kReadAheadBelow = size_t{64} << 20U;
  Bytes stored = map_stored(file);
  if (stored.view.size() >= kReadAheadBelow)
    madvise(const_cast<char*>(stored.view.data()), stored.view.size(), MADV_RANDOM);
  return stored;
}

Bytes map_unpacked(const std::filesystem::path& file) {
  if (Bytes stored = map_scattered(file); packing_of(stored.view) == Packing::none) return stored;
  const auto content = std::make_shared<std::string>(read_unpacked(file));
  return {*content, content};
}

}  // namespace locogym::datasets
