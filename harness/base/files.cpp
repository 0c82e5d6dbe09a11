#include "locogym/files.hpp"

#include <fmt/format.h>
#include <iconv.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <system_error>
#include <vector>

#include "locogym/options.hpp"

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

// The encoding that a byte-order mark names, or that the NUL bytes of mostly ASCII text give away.
const char* wide_encoding(std::string_view bytes) {
  using namespace std::string_view_literals;
  if (bytes.starts_with("\xFF\xFE\0\0"sv) || bytes.starts_with("\0\0\xFE\xFF"sv)) return "UTF-32";
  if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF")) return "UTF-16";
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
  if (ascii[0] > most) return "UTF-16LE";
  return ascii[1] > most ? "UTF-16BE" : nullptr;
}

std::string to_utf8(std::string& bytes, const char* encoding, std::string_view source) {
  iconv_t converter = iconv_open("UTF-8", encoding);
  if (reinterpret_cast<intptr_t>(converter) == -1) {
    throw UsageError(
        fmt::format("{} is {}, which this system cannot decode; save it as UTF-8", source, encoding));
  }
  std::string text(bytes.size() * 2, '\0');
  char* in = bytes.data();
  char* out = text.data();
  size_t in_left = bytes.size();
  size_t out_left = text.size();
  iconv(converter, &in, &in_left, &out, &out_left);
  iconv_close(converter);
  if (in_left != 0) {
    throw UsageError(fmt::format("{} is not valid {} at byte {}; save it as UTF-8", source, encoding,
                                 bytes.size() - in_left));
  }
  text.resize(text.size() - out_left);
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
  if (const char* encoding = wide_encoding(bytes)) bytes = to_utf8(bytes, encoding, source);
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
