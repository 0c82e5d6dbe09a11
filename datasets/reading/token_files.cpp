#include "datasets/reading/token_files.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "locogym/error.hpp"

namespace locogym::datasets {
namespace {

constexpr int32_t kNarrowShardMagic = 20240520;  // version 1: uint16
constexpr int32_t kWideShardMagic = 20240801;    // version 7: uint32

// Drops the header, after which the file must hold exactly `count` tokens.
void keep_tokens(TokenArray& array, size_t header_bytes, int64_t count) {
  const size_t file_bytes = array.bytes.view.size();
  array.bytes.view.remove_prefix(header_bytes);
  if (array.size() == count && array.bytes.view.size() % array.width == 0) return;
  throw UsageError(
      fmt::format("{} is {}: its header promises {} tokens of {} bytes, but it ends at byte {}, after {} "
                  "tokens. Copy or write it again.",
                  array.source, array.size() < count ? "truncated" : "too long", count, array.width,
                  file_bytes, array.size()));
}

void require_header(const TokenArray& array, size_t header_bytes) {
  if (array.bytes.view.size() >= header_bytes) return;
  throw UsageError(fmt::format(
      "{} is truncated: it ends at byte {}, within its header of {} bytes. Copy or write it again.",
      array.source, array.bytes.view.size(), header_bytes));
}

TokenArray open_bare(const std::filesystem::path& file, BareTokens& bare) {
  TokenArray array{named(file), map_unpacked(file), bare.type().width, bare.type().is_signed};
  const bool is_whole = array.size() > 0 && array.bytes.view.size() % array.width == 0;
  bare.inspect(array.bytes.view, array.source);
  if (is_whole) return array;
  throw UsageError(fmt::format(
      "{} is truncated: it ends at byte {}, and bare {} tokens take {} bytes each. Copy or write it again{}.",
      array.source, array.bytes.view.size(), bare.type().name, array.width,
      array.size() > 0 ? ", or give its type with format=, such as format=uint8" : ""));
}

// What follows "'key':" in the header of a .npy file, which is a Python dictionary.
std::string_view npy_entry(std::string_view header, std::string_view key) {
  const size_t colon = header.find(':', header.find(key));
  const size_t value = header.find_first_not_of(": ", colon);
  return value == std::string_view::npos ? std::string_view() : header.substr(value);
}

// The sizes in "(2, 3), ...".
std::vector<int64_t> npy_sizes(std::string_view tuple) {
  std::vector<int64_t> sizes;
  tuple = tuple.substr(0, tuple.find(')'));
  for (size_t digit = 0; (digit = tuple.find_first_of("0123456789")) != std::string_view::npos;) {
    const char* end =
        std::from_chars(tuple.data() + digit, tuple.data() + tuple.size(), sizes.emplace_back(-1)).ptr;
    tuple.remove_prefix(end - tuple.data());
  }
  return sizes;
}

TokenArray open_npy(const std::filesystem::path& file) {
  constexpr size_t kLengthOffset = 8;
  TokenArray array{named(file), map_unpacked(file)};
  const std::string_view bytes = array.bytes.view;
  require_header(array, kLengthOffset + 4);
  if (!bytes.starts_with(kNpyMagic))
    throw UsageError(
        array.source +
        " has a wrong magic number at byte 0: a .npy file begins \\x93NUMPY. Write it with numpy.save.");
  const bool is_version_1 = bytes[6] == 1;
  const size_t start = kLengthOffset + (is_version_1 ? 2 : 4);
  const size_t length = is_version_1 ? little_endian_at<uint16_t>(bytes, kLengthOffset)
                                     : little_endian_at<uint32_t>(bytes, kLengthOffset);
  require_header(array, start + length);
  const std::string_view header = bytes.substr(start, length);

  std::string_view type = npy_entry(header, "descr");  // as '<u2'
  type = type.empty() ? type : type.substr(1, type.find_first_of("'\"", 1) - 1);
  const auto is_one_of = [&](size_t place, std::string_view letters) {
    return letters.find(type[place]) != std::string_view::npos;
  };
  if (type.size() != 3 || !is_one_of(0, "<|") || !is_one_of(1, "iu") || !is_one_of(2, "1248")) {
    throw UsageError(fmt::format(
        "{} has the type '{}', and tokens are little-endian integers. Save it with .astype('<i4').",
        array.source, type.substr(0, 40)));
  }
  array.is_signed = type[1] == 'i';
  array.width = type[2] - '0';
  const std::vector<int64_t> sizes = npy_sizes(npy_entry(header, "shape"));
  int64_t count = 0;
  if (sizes.empty() || sizes.size() > 2 ||
      __builtin_mul_overflow(sizes.front(), sizes.size() == 2 ? sizes.back() : 1, &count))
    throw UsageError(fmt::format("{} has {} axes, and tokens have 1 or 2. Save it with .ravel().",
                                 array.source, sizes.size()));
  if (sizes.size() == 2 && npy_entry(header, "fortran_order").starts_with("True"))
    throw UsageError(array.source + " is stored column by column. Save it with numpy.ascontiguousarray.");
  keep_tokens(array, start + length, count);
  return array;
}

}  // namespace

bool has_shard_magic(std::string_view head) {
  if (head.size() < 4) return false;
  const auto magic = little_endian_at<int32_t>(head, 0);
  return magic == kNarrowShardMagic || magic == kWideShardMagic;
}

bool has_shard_header(std::string_view head) {
  constexpr size_t kUsedBytes = 12;
  if (has_shard_magic(head)) return true;
  return head.size() >= kShardHeaderBytes && little_endian_at<int32_t>(head, 8) != 0 &&
         head.find_first_not_of('\0', kUsedBytes) >= kShardHeaderBytes;
}

TokenArray open_shard(const std::filesystem::path& file) {
  TokenArray array{named(file), map_unpacked(file)};
  require_header(array, kShardHeaderBytes);
  const auto word = [&](size_t index) { return little_endian_at<uint32_t>(array.bytes.view, 4 * index); };
  if (word(0) != kNarrowShardMagic && word(0) != kWideShardMagic) {
    throw UsageError(
        fmt::format("{} has the magic number {} at byte 0, and a token shard has {} or {}. Write it again; "
                    "format=uint16 reads bare tokens.",
                    array.source, word(0), kNarrowShardMagic, kWideShardMagic));
  }
  const bool is_wide = word(0) == kWideShardMagic;
  if (const uint32_t version = is_wide ? 7 : 1; word(1) != version) {
    throw UsageError(fmt::format(
        "{} has the version {} at byte 4, and a shard with its magic number has {}. Write it again.",
        array.source, word(1), version));
  }
  array.width = is_wide ? 4 : 2;
  keep_tokens(array, kShardHeaderBytes, word(2));
  return array;
}

TokenStream open_tokens(const std::vector<DataFile>& files, BareTokens& bare) {
  // Linux gives a process 65,530 mappings, which both splits share with the rest of the program.
  constexpr int kMostMapped = 8192;
  // Among shards, a file without their header is a damaged one.
  const bool has_shards = std::ranges::find(files, Format::token_shard, &DataFile::format) != files.end();
  TokenStream stream;
  for (int mapped = 0; const auto& [file, format] : files) {
    TokenArray array = format == Format::npy ? open_npy(file)
                       : has_shards          ? open_shard(file)
                                             : open_bare(file, bare);
    if (array.bytes.is_mapped && ++mapped > kMostMapped) {
      stream.append_unmapped(std::move(array), file);
    } else {
      stream.append(std::move(array));
    }
  }
  return stream;
}

}  // namespace locogym::datasets
