#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "datasets/reading/listing.hpp"

namespace locogym::datasets {

struct Recognition {
  Format format = Format::text;
  bool has_header = false;  // one that states the type of its tokens
  bool is_binary = false;
  // If it is in no format that locogym reads: what it is, and the remedy.
  std::optional<std::string_view> foreign{};
};

// By the first bytes; by the name only where formats have no header to tell them apart. Whatever is not
// recognised is `text`, which the text reader may still refuse.
Recognition recognise(const std::filesystem::path& file);

// What a file that begins so is, and the remedy, if that is a well-known format that locogym does not read.
std::optional<std::string_view> foreign_format(std::string_view head);

// In lower case, without the ending of a packing.
std::string plain_name(const std::filesystem::path& file);

// Those that a tokenizer may be made of, given its file or folder.
std::vector<std::filesystem::path> tokenizer_files(const std::filesystem::path& tokenizer);

// Whether `word` is one of the space-separated `words`.
bool is_among(std::string_view word, std::string_view words);

}  // namespace locogym::datasets
