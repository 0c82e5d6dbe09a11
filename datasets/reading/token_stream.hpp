#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "datasets/reading/bytes.hpp"

namespace locogym::datasets {

inline constexpr int64_t kGpt2Vocabulary = 50257;

// Little-endian integers, back to back.
struct TokenArray {
  std::string source;  // opens messages
  Bytes bytes;         // the tokens alone
  int width = 2;       // bytes a token: 1, 2, 4 or 8
  bool is_signed = false;

  [[nodiscard]] int64_t size() const { return std::ssize(bytes.view) / width; }
};

// Arrays as one sequence, so that where files end changes no sample.
class TokenStream {
 public:
  // More ids than any tokenizer has. It keeps a stray value from becoming a huge token table.
  static constexpr int64_t kMostVocabulary = int64_t{1} << 24U;

  void append(TokenArray array);
  // As append(), for tokens that end the stored `file`. It is mapped anew for each read, since a process can
  // hold only so many mappings.
  void append_unmapped(TokenArray array, std::filesystem::path file);
  [[nodiscard]] int64_t size() const { return ends_.empty() ? 0 : ends_.back(); }
  [[nodiscard]] std::vector<int64_t> array_sizes() const;
  // Throws UsageError, naming file and position, for a token outside [0, vocabulary).
  void read(int64_t start, std::span<int64_t> tokens, int64_t vocabulary) const;

  struct Survey {
    std::string hash;  // of the length and the tokens seen, whatever their type in the files
    int64_t largest = -1;
    bool is_complete = true;
  };
  // Reads a short stream whole, and evenly spaced blocks of a long one. Throws as read() does.
  [[nodiscard]] Survey survey(int64_t vocabulary) const;

 private:
  struct Part {
    TokenArray array;
    int64_t size;
    std::filesystem::path unmapped_file{};  // if `array` holds no bytes

    [[nodiscard]] Bytes map() const;
  };

  std::vector<Part> parts_;
  std::vector<int64_t> ends_;
};

// The vocabulary to assume from the largest token that surveys met.
int64_t likely_vocabulary(int64_t largest, bool saw_every_token);

}  // namespace locogym::datasets
