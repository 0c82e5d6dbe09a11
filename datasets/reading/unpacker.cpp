#include "datasets/reading/unpacker.hpp"

#include <archive.h>
#include <fmt/format.h>
#include <zlib.h>

#include <algorithm>
#include <cerrno>

#include "datasets/reading/bytes.hpp"
#include "locogym/error.hpp"

namespace locogym::datasets {
namespace {

constexpr size_t kUnpackedBlock = size_t{1} << 18U;

// By zlib, since libarchive does not verify gzip's CRC, and returns corrupted bytes as if they were sound.
class GzipOrPlain final : public ByteSource {
 public:
  explicit GzipOrPlain(std::filesystem::path file)
      : file_(std::move(file)), stream_(gzopen(file_.c_str(), "rbe"), gzclose) {
    if (!stream_) refuse_unreadable(file_, errno);
  }

 private:
  size_t read(char* into, size_t most) override {
    if (most == kUnpackedBlock) gzbuffer(stream_.get(), kUnpackedBlock / 2);  // only the first call counts
    const int got = gzread(stream_.get(), into, most);
    // After every read, since the next one forgets that the file ended early.
    int status = Z_OK;
    gzerror(stream_.get(), &status);
    if (status == Z_ERRNO) refuse_unreadable(file_, errno);
    if (status == Z_OK) return got;
    throw UsageError(fmt::format(
        "cannot read '{}': it is a {} gzip file, which fails after {} unpacked bytes. Copy or download it "
        "again.",
        file_.string(), status == Z_BUF_ERROR ? "truncated" : "damaged", gztell(stream_.get())));
  }

  std::filesystem::path file_;
  std::unique_ptr<gzFile_s, int (*)(gzFile_s*)> stream_;
};

class ZstdOrXz final : public ByteSource {
 public:
  ZstdOrXz(std::filesystem::path file, bool is_zstd) : file_(std::move(file)), is_zstd_(is_zstd) {
    archive* stream = stream_.get();
    // With a warning, it would start another program.
    if ((is_zstd ? archive_read_support_filter_zstd(stream) : archive_read_support_filter_xz(stream)) !=
        ARCHIVE_OK)
      throw UsageError(
          fmt::format("this locogym's libarchive cannot unpack {}; unpack it first", named(file_)));
    archive_read_support_format_raw(stream);
    archive_read_support_format_empty(stream);
    if (archive_read_open_filename(stream, file_.c_str(), kUnpackedBlock) != ARCHIVE_OK) refuse();
    archive_entry* entry = nullptr;
    const int status = archive_read_next_header(stream, &entry);
    is_empty_ = status == ARCHIVE_EOF;
    // It takes a file that ends within its header for one that is not packed.
    if ((!is_empty_ && status != ARCHIVE_OK) || archive_filter_count(stream) < 2) refuse();
  }

 private:
  size_t read(char* into, size_t most) override {
    const la_ssize_t got = is_empty_ ? 0 : archive_read_data(stream_.get(), into, most);
    if (got < 0) refuse();
    return got;
  }

  [[noreturn]] void refuse() const {
    const char* cause = archive_error_string(stream_.get());
    if (cause != nullptr && std::string_view(cause).find("too much memory") != std::string_view::npos) {
      throw UsageError(
          fmt::format("cannot read '{}': it was packed with a window above 128 MiB. Pack it anew, as by "
                      "`zstd -dc --long=31 OLD | zstd -o NEW`.",
                      file_.string()));
    }
    throw UsageError(
        fmt::format("cannot read '{}': it is a truncated or damaged {} file ({}). Copy or download it again.",
                    file_.string(), is_zstd_ ? "zstd" : "xz", cause != nullptr ? cause : "it ends early"));
  }

  std::filesystem::path file_;
  bool is_zstd_;
  bool is_empty_ = false;
  std::unique_ptr<archive, int (*)(archive*)> stream_{archive_read_new(), archive_read_free};
};

}  // namespace

bool ByteSource::append_to(std::string& bytes, size_t count) {
  const size_t start = bytes.size();
  for (size_t got = 1; got > 0 && count > 0; count -= got) {
    const size_t before = bytes.size();
    const size_t wanted = std::min(kUnpackedBlock, count);
    bytes.resize(before + wanted);
    got = read(bytes.data() + before, wanted);
    bytes.resize(before + got);
  }
  return bytes.size() > start;
}

Packing packing_of(std::string_view head) {
  // With the method's byte, since the first two alone are also one of GPT-2's tokens.
  if (head.starts_with("\x1F\x8B\x08")) return Packing::gzip;
  // pzstd begins with a frame that is skipped.
  if (head.starts_with("\x28\xB5\x2F\xFD") || head.starts_with("\x50\x2A\x4D\x18")) return Packing::zstd;
  return head.starts_with("\xFD\x37\x7A\x58\x5A") ? Packing::xz : Packing::none;
}

std::string_view without_packing(std::string_view name) {
  for (const std::string_view ending : kPackedEndings) {
    if (name.ends_with(ending)) return name.substr(0, name.size() - ending.size());
  }
  return name;
}

std::unique_ptr<ByteSource> unpacked(const std::filesystem::path& file) {
  const Packing packing = packing_of_file(file);
  if (packing <= Packing::gzip) return std::make_unique<GzipOrPlain>(file);
  return std::make_unique<ZstdOrXz>(file, packing == Packing::zstd);
}

Packing packing_of_file(const std::filesystem::path& file) {
  std::error_code ignored;
  return std::filesystem::is_fifo(file, ignored) ? Packing::none : packing_of(map_stored(file).view);
}

}  // namespace locogym::datasets
