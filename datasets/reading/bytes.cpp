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

// By zlib, since libarchive does not verify gzip's CRC, and returns corrupted bytes as if they were sound.
Unpacker::Unpacker(std::filesystem::path file)
    : file_(std::move(file)), stream_(gzopen(file_.c_str(), "rbe"), gzclose) {
  if (!stream_) refuse_unreadable(file_, errno);
}

bool Unpacker::append_to(std::string& bytes, size_t count) {
  constexpr size_t kBlock = size_t{1} << 18U;
  if (count > kBlock) gzbuffer(stream_.get(), kBlock / 2);  // has no effect after the first read
  const size_t start = bytes.size();
  for (int got = 1; got > 0 && count > 0; count -= got) {
    const size_t before = bytes.size();
    const size_t wanted = std::min(kBlock, count);
    bytes.resize(before + wanted);
    got = std::max(gzread(stream_.get(), bytes.data() + before, wanted), 0);
    bytes.resize(before + got);
    // After every read, since the next one forgets that the file ended early.
    int status = Z_OK;
    gzerror(stream_.get(), &status);
    if (status == Z_ERRNO) refuse_unreadable(file_, errno);
    if (status != Z_OK) {
      throw UsageError(fmt::format(
          "cannot read '{}': it is a {} gzip file, which fails after {} unpacked bytes. Copy or download it "
          "again.",
          file_.string(), status == Z_BUF_ERROR ? "truncated" : "damaged", gztell(stream_.get())));
    }
  }
  return bytes.size() > start;
}

std::string read_head(const std::filesystem::path& file, size_t count) {
  const Bytes stored = map_stored(file);
  if (!stored.view.starts_with(kGzipMagic)) return std::string(stored.view.substr(0, count));
  std::string bytes;
  Unpacker(file).append_to(bytes, count);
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
