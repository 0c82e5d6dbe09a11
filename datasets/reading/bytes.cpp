#include "datasets/reading/bytes.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cstdio>
#include <system_error>

#include "locogym/error.hpp"
#include "locogym/files.hpp"

static_assert(std::endian::native == std::endian::little, "token files are read in place");

namespace locogym::datasets {
namespace {

// With the method's byte, since the first two alone are also one of GPT-2's tokens.
constexpr std::string_view kGzipMagic = "\x1F\x8B\x08";

[[noreturn]] void refuse_unreadable(const std::filesystem::path& file, int error) {
  if (error == ENOENT) read_bytes(file, "data file");  // throws, with the nearest spelling
  throw UsageError(fmt::format("cannot read {}: {}", named(file), std::generic_category().message(error)));
}

}  // namespace

std::string named(const std::filesystem::path& file) { return fmt::format("data file '{}'", file.string()); }

std::string read_head(const std::filesystem::path& file, size_t count) {
  constexpr size_t kBlock = size_t{1} << 18U;
  const Bytes stored = map_stored(file);
  if (!stored.view.starts_with(kGzipMagic)) return std::string(stored.view.substr(0, count));
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> stream(gzopen(file.c_str(), "rbe"), gzclose);
  if (!stream) refuse_unreadable(file, errno);
  if (count > kBlock) gzbuffer(stream.get(), kBlock / 2);
  std::string bytes;
  for (int got = 1; got > 0 && bytes.size() < count;) {
    const size_t before = bytes.size();
    const size_t wanted = std::min(kBlock, count - before);
    bytes.resize(before + wanted);
    got = gzread(stream.get(), bytes.data() + before, wanted);
    bytes.resize(before + std::max(got, 0));
  }
  int status = Z_OK;
  gzerror(stream.get(), &status);
  if (status == Z_ERRNO) refuse_unreadable(file, errno);
  if (status != Z_OK) {
    throw UsageError(
        fmt::format("{} is a {} gzip file: it fails after {} unpacked bytes. Copy or download it again.",
                    named(file), status == Z_BUF_ERROR ? "truncated" : "damaged", bytes.size()));
  }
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

Bytes map_unpacked(const std::filesystem::path& file) {
  constexpr size_t kReadAheadBelow = size_t{64} << 20U;
  Bytes stored = map_stored(file);
  if (stored.view.size() >= kReadAheadBelow)
    madvise(const_cast<char*>(stored.view.data()), stored.view.size(), MADV_RANDOM);
  if (!stored.view.starts_with(kGzipMagic)) return stored;
  const auto unpacked = std::make_shared<std::string>(read_unpacked(file));
  return {*unpacked, unpacked};
}

}  // namespace locogym::datasets
