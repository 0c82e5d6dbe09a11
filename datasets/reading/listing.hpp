#pragma once

// The files of a data set, and what each of them holds.

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace locogym::datasets {

enum class Format : uint8_t {
  text,
  json_lines,
  table,  // Parquet or Arrow
  bare_tokens,
  token_shard,
  npy,
  idx_images,
  idx_labels,
  cifar_batch,
  cifar_archive,
};

enum class Content : uint8_t { text, tokens, images };

constexpr Content content_of(Format format) {
  if (format <= Format::table) return Content::text;
  return format <= Format::npy ? Content::tokens : Content::images;
}

struct DataFile {
  std::filesystem::path path;
  Format format;
};

struct LeftOut {
  std::string path;
  std::string reason;
};

// Files with one kind of content. `validation` is empty unless some are set apart for it.
struct Listing {
  Content content = Content::text;
  std::vector<DataFile> training{};
  std::vector<DataFile> validation{};
  std::vector<LeftOut> left_out{};
  std::vector<std::string> notes{};  // what the user may not expect, with the remedy
};

// A named part of a stream of tokens. It begins where the one before ends.
struct Stretch {
  std::string name;
  int64_t size = 0;
};

// Where validation is the end of the training files. Places count bytes, tokens or images.
struct Tail {
  struct Extent {
    int64_t begin;
    int64_t end;
  };
  std::vector<Extent> extents;  // of each training file
  int64_t start = 0;            // of validation

  // For files of these sizes, end to end.
  static Tail after(int64_t start, const std::vector<int64_t>& sizes) {
    Tail tail{{}, start};
    for (int64_t begin = 0; const int64_t size : sizes) {
      tail.extents.push_back({begin, begin + size});
      begin += size;
    }
    return tail;
  }
};

constexpr int64_t start_of_last_tenth(int64_t size) { return size * 9 / 10; }

}  // namespace locogym::datasets
