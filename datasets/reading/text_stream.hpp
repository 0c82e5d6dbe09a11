#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "datasets/reading/bytes.hpp"
#include "datasets/reading/unpacker.hpp"

namespace locogym::datasets {

// A file's text for a tokenizer, block by block, so that it need not fit in memory. Unlike a run's bytes it
// must be Unicode, and every CR ends a line.
class TextStream {
 public:
  // `source` opens messages.
  TextStream(std::string source, std::unique_ptr<ByteSource> bytes);

  // Appends whole characters, as UTF-8 with LF; false at the end. Throws UsageError, naming the file.
  bool append_to(std::string& text);

 private:
  struct Encoding {
    std::string_view mark;
    std::string_view newline;  // one code unit, as is the blank
    std::string_view blank;
  };

  static Encoding encoding_of(std::string_view head);
  [[nodiscard]] size_t end_of_last_gap(size_t searched) const;
  [[nodiscard]] std::string decode(std::string_view block) const;

  std::string source_;
  std::unique_ptr<ByteSource> bytes_;
  std::string waiting_;
  size_t place_ = 0;  // of `waiting_`, in the unpacked file
  Encoding encoding_;
};

}  // namespace locogym::datasets
