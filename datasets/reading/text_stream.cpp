#include "datasets/reading/text_stream.hpp"

#include <fmt/format.h>
#include <simdutf.h>

#include <algorithm>
#include <array>

#include "locogym/error.hpp"
#include "locogym/files.hpp"

namespace locogym::datasets {

TextStream::TextStream(std::string source, std::unique_ptr<ByteSource> bytes)
    : source_(std::move(source)), bytes_(std::move(bytes)) {
  bytes_->append_to(waiting_, sizeof(char32_t));
  encoding_ = encoding_of(waiting_);
  if (waiting_.starts_with(encoding_.mark)) place_ = encoding_.mark.size();
  waiting_.erase(0, place_);
}

// By its mark, or else by the NUL bytes of its first character, as JSON's encoding is found (RFC 4627).
TextStream::Encoding TextStream::encoding_of(std::string_view head) {
  using namespace std::string_view_literals;
  constexpr std::array kEncodings{
      Encoding{"\xFF\xFE\0\0"sv, "\n\0\0\0"sv, " \0\0\0"sv},
      Encoding{"\0\0\xFE\xFF"sv, "\0\0\0\n"sv, "\0\0\0 "sv}, Encoding{"\xFF\xFE", "\n\0"sv, " \0"sv},
      Encoding{"\xFE\xFF", "\0\n"sv, "\0 "sv}, Encoding{"\xEF\xBB\xBF", "\n", " "}};
  const auto& [utf32le, utf32be, utf16le, utf16be, utf8] = kEncodings;
  for (const Encoding& encoding : kEncodings) {
    if (head.starts_with(encoding.mark)) return encoding;
  }
  if (head.starts_with('\0')) return head.starts_with("\0\0"sv) ? utf32be : utf16be;
  if (head.find('\0') == 1) return head.substr(1) == "\0\0\0"sv ? utf32le : utf16le;
  return utf8;
}

// A cut after a blank or a newline splits neither a character nor a CRLF. 0 if there is none past `searched`.
size_t TextStream::end_of_last_gap(size_t searched) const {
  const size_t width = encoding_.newline.size();
  for (size_t end = waiting_.size() / width * width; end > searched; end -= width) {
    const std::string_view unit = std::string_view(waiting_).substr(end - width, width);
    if (unit == encoding_.newline || unit == encoding_.blank) return end;
  }
  return 0;
}

// Each part goes to normalise_text behind a mark, which tells it the encoding. A U+FEFF within the text has
// the same bytes, and is a character to a tokenizer, so the parts are what lies between those.
std::string TextStream::decode(std::string_view block) const {
  const std::string mark(encoding_.mark);
  std::string text;
  size_t start = 0;
  for (size_t end = 0; (end = block.find(mark, end)) != std::string_view::npos; ++end) {
    if (end % encoding_.newline.size() != 0) continue;
    text += normalise_text(mark + std::string(block.substr(start, end - start)), source_) + "\uFEFF";
    start = end + mark.size();
  }
  text += normalise_text(mark + std::string(block.substr(start)), source_);
  std::ranges::replace(text, '\r', '\n');
  return text;
}

bool TextStream::append_to(std::string& text) {
  constexpr size_t kBlockBytes = size_t{1} << 18U;
  size_t end = 0;
  while (end == 0) {
    const size_t searched = waiting_.size();
    const bool has_more = bytes_->append_to(waiting_, kBlockBytes);
    if (waiting_.empty()) return false;
    end = has_more ? end_of_last_gap(searched) : waiting_.size();
  }
  const auto refusal = [&](std::string_view cause) {
    return UsageError(fmt::format("{} {} between bytes {} and {}. Give a text file, saved as UTF-8.", source_,
                                  cause, place_, place_ + end));
  };
  std::string block;
  try {
    block = decode(std::string_view(waiting_).substr(0, end));
  } catch (const UsageError&) {  // whose place counts from the start of a part
    throw refusal("is not text: it has a NUL or a broken character");
  }
  if (!simdutf::validate_utf8(block.data(), block.size())) throw refusal("is not valid UTF-8");
  text += block;
  waiting_.erase(0, end);
  place_ += end;
  return true;
}

}  // namespace locogym::datasets
