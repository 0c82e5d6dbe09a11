#include "locogym/files.hpp"

#include <fmt/format.h>
#include <simdutf.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <system_error>
#include <vector>

#include "locogym/options.hpp"

static_assert(std::endian::native == std::endian::little, "little-endian text is copied as it is");

namespace locogym {
namespace {

std::string nearest_file(const std::filesystem::path& path) {
  std::vector<std::string> names;
  std::error_code ignored;
  for (const auto& entry :
       std::filesystem::directory_iterator(path.has_parent_path() ? path.parent_path() : ".", ignored)) {
    names.push_back(entry.path().filename().string());
  }
  std::ranges::sort(names);
  const std::string advice = suggest(path.filename().string(), names);
  const size_t end = advice.find("'? ");
  return end == std::string::npos ? "Check the path." : advice.substr(0, end + 2);
}

// Mostly ASCII text gives UTF-16 away by its NUL bytes. simdutf's own detection takes that for UTF-8, and
// takes Latin-1 for UTF-16.
simdutf::encoding_type unmarked_encoding(std::string_view bytes) {
  const std::string_view head = bytes.substr(0, 4096);
  const auto is_text = [](unsigned char c) {
    return (c >= ' ' && c < 127) || c == '\n' || c == '\r' || c == '\t';
  };
  std::array<size_t, 2> ascii{};  // by byte order
  for (size_t i = 0; i + 1 < head.size(); i += 2) {
    if (is_text(head[i]) && head[i + 1] == 0) ++ascii[0];
    if (head[i] == 0 && is_text(head[i + 1])) ++ascii[1];
  }
  const size_t most = head.size() * 9 / 20;
  if (ascii[0] > most) return simdutf::UTF16_LE;
  return ascii[1] > most ? simdutf::UTF16_BE : simdutf::unspecified;
}

char16_t swap_bytes(char16_t unit) { return __builtin_bswap16(unit); }
char32_t swap_bytes(char32_t unit) { return __builtin_bswap32(unit); }

// A marked text may be several files joined, each with its own mark and byte order. Those marks are dropped.
template <class Unit>
std::string to_utf8(std::string_view bytes, bool is_big_endian, bool is_marked,
                    simdutf::result (*convert)(const Unit*, size_t, char*), std::string_view source) {
  constexpr Unit kMark = 0xFEFF;
  std::basic_string<Unit> units(bytes.size() / sizeof(Unit), 0);
  bytes.copy(reinterpret_cast<char*>(units.data()), units.size() * sizeof(Unit));
  for (Unit& unit : units) {
    if (is_marked && (unit == kMark || unit == swap_bytes(kMark))) is_big_endian = unit != kMark;
    if (is_big_endian) unit = swap_bytes(unit);
  }
  std::string text(bytes.size() * 2, '\0');
  const std::basic_string_view<Unit> all = units;
  size_t read = 0;
  size_t written = 0;
  while (read < all.size()) {
    const size_t end = is_marked ? std::min(all.find(kMark, read), all.size()) : all.size();
    const simdutf::result result = convert(all.data() + read, end - read, text.data() + written);
    if (result.error != simdutf::SUCCESS) {
      read += result.count;
      break;
    }
    written += result.count;
    read = std::min(end + 1, all.size());
  }
  if (read * sizeof(Unit) < bytes.size()) {
    throw UsageError(fmt::format("{} is not valid UTF-{} at byte {}; save it as UTF-8", source,
                                 8 * sizeof(Unit), read * sizeof(Unit)));
  }
  text.resize(written);
  return text;
}

}  // namespace

std::string read_bytes(const std::filesystem::path& path, std::string_view what) {
  const auto refuse = [&](int error) {
    if (error == ENOENT) {
      return UsageError(fmt::format("{} '{}' does not exist. {}", what, path.string(), nearest_file(path)));
    }
    return UsageError(
        fmt::format("cannot read {} '{}': {}", what, path.string(), std::generic_category().message(error)));
  };
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "rbe"), std::fclose);
  if (!file) throw refuse(errno);
  std::string bytes;
  std::vector<char> block(size_t{1} << 16U);
  while (const size_t count = std::fread(block.data(), 1, block.size(), file.get())) {
    bytes.append(block.data(), count);
  }
  if (std::ferror(file.get()) != 0) throw refuse(errno);
  return bytes;
}

std::string normalise_text(std::string bytes, std::string_view source) {
  const simdutf::encoding_type marked = simdutf::BOM::check_bom(bytes.data(), bytes.size());
  const bool is_marked = marked != simdutf::unspecified;
  const simdutf::encoding_type encoding = is_marked ? marked : unmarked_encoding(bytes);
  const bool is_big_endian = encoding == simdutf::UTF16_BE || encoding == simdutf::UTF32_BE;
  if (encoding == simdutf::UTF16_LE || encoding == simdutf::UTF16_BE)
    bytes = to_utf8<char16_t>(bytes, is_big_endian, is_marked, simdutf::convert_utf16_to_utf8_with_errors,
                              source);
  if (encoding == simdutf::UTF32_LE || encoding == simdutf::UTF32_BE)
    bytes = to_utf8<char32_t>(bytes, is_big_endian, is_marked, simdutf::convert_utf32_to_utf8_with_errors,
                              source);
  if (bytes.starts_with("\xEF\xBB\xBF")) bytes.erase(0, 3);
  if (const size_t nul = bytes.find('\0'); nul != std::string::npos) {
    throw UsageError(fmt::format("{} is not text: byte {} is NUL. Give a text file.", source, nul));
  }
  // A lone CR ends a line only in a file that has no LF at all.
  if (bytes.find('\n') == std::string::npos) std::ranges::replace(bytes, '\r', '\n');
  size_t kept = 0;
  for (size_t i = 0; i < bytes.size(); ++i) {
    if (bytes[i] != '\r' || bytes[i + 1] != '\n') bytes[kept++] = bytes[i];
  }
  bytes.resize(kept);
  return bytes;
}

}  // namespace locogym
