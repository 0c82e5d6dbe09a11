#pragma once

#include <optional>
#include <string>
#include <vector>

#include "datasets/reading/json_lines.hpp"
#include "datasets/reading/listing.hpp"
#include "datasets/reading/token_stream.hpp"

namespace locogym::datasets {

struct TextReading {
  RecordRules rules{};
  bool finds_json = true;  // whether a text file whose first line is a JSON object is JSON Lines
  std::optional<std::filesystem::path> tokenizer{};  // without one, the tokens are the bytes
};

struct Texts {
  TokenStream tokens;  // with a domain_field, those of each domain in turn
  int64_t vocabulary = 0;
  std::string hash;
  std::vector<int64_t> sizes;    // of each file's part
  std::vector<Stretch> domains;  // by the field, in the order of their names
  bool has_records = false;      // in some file
  std::string unparsed_json;     // the first .json file that was found not to be JSON Lines
};

// The files' text, end to end. As bytes it is UTF-8 with LF, and each record gives its field and a newline.
// With a tokenizer, a table, zstd or xz, it is converted once into the cache and mapped; otherwise it is in
// memory.
Texts read_texts(const std::vector<DataFile>& files, const TextReading& reading);

}  // namespace locogym::datasets
