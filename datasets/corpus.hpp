#pragma once

// From the chosen files of text or tokens to a data set.

#include <optional>
#include <string>

#include "datasets/file_dataset.hpp"
#include "datasets/reading/text.hpp"
#include "datasets/reading/token_width.hpp"

namespace locogym::datasets {

struct CorpusRequest {
  std::string source;  // opens messages
  std::optional<uint64_t> permutation_seed{};
  bool has_file_domains = false;
  std::optional<int64_t> vocabulary{};  // by default the tokenizer's, or what the tokens suggest
  TextReading reading{};                // token files take only its tokenizer, as the one that made them
};

struct OpenedText {
  OpenedFiles opened;
  bool has_records = false;
};

OpenedText open_text(Listing listing, const CorpusRequest& request);
OpenedFiles open_token_files(Listing listing, std::optional<TokenType> bare_type,
                             const CorpusRequest& request);

}  // namespace locogym::datasets
