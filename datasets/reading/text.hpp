#pragma once

#include <optional>
#include <string>
#include <vector>

#include "datasets/reading/listing.hpp"

namespace locogym::datasets {

struct TextReading {
  std::string field;        // of JSON Lines
  bool finds_json = true;   // whether a text file whose first line is a JSON object is JSON Lines
  bool found_json = false;  // set once such a file has been read
  std::optional<std::string> unparsed_json{};  // the first .json file that was found not to be one
};

struct Texts {
  std::string text;
  std::vector<int64_t> sizes;  // of each file's part
};

// The files' text, end to end, as UTF-8 with LF. Each record of JSON Lines gives its field and a newline.
Texts read_texts(const std::vector<DataFile>& files, TextReading& reading);

}  // namespace locogym::datasets
