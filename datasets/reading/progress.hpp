#pragma once

#include <fmt/format.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <string>

#include "datasets/reading/listing.hpp"
#include "harness/base/text.hpp"

namespace locogym::datasets {

// On standard error. On a terminal it is one line that is rewritten; in a log, a line every ten seconds.
class ProgressLine {
 public:
  ProgressLine() = default;
  ProgressLine(const ProgressLine&) = delete;
  ~ProgressLine() {
    if (is_terminal_) std::fputs("\r\033[K", stderr);
  }

  [[nodiscard]] bool is_due() const {
    return std::chrono::steady_clock::now() - shown_at_ >=
           std::chrono::milliseconds(is_terminal_ ? 200 : 10'000);
  }
  void show(const std::string& text) {
    shown_at_ = std::chrono::steady_clock::now();
    std::fputs(("  " + text + (is_terminal_ ? "\033[K\r" : "\n")).c_str(), stderr);
  }

 private:
  bool is_terminal_ = isatty(STDERR_FILENO) != 0;
  std::chrono::steady_clock::time_point shown_at_ = std::chrono::steady_clock::now();
};

// Of text that is read for a conversion.
class ReadingProgress {
 public:
  void add(const DataFile& file, size_t bytes) {
    bytes_ += static_cast<double>(bytes);
    if (line_.is_due())
      line_.show(
          fmt::format("{} of text, now in {}", format_bytes(bytes_), shortened(file.path.string(), 50)));
  }

 private:
  ProgressLine line_;
  double bytes_ = 0;
};

}  // namespace locogym::datasets
