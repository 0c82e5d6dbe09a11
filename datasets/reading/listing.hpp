#pragma once

// From a path that the user typed to the files that it means, and what each of them holds.

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace locogym::datasets {

enum class Format : uint8_t {
  text,
  json_lines,
  bare_uint16,
  bare_uint32,
  token_shard,
  npy,
  idx_images,
  idx_labels,
  cifar_batch,
  cifar_archive,
};

enum class Content : uint8_t { text, tokens, images };

Content content_of(Format format);

struct DataFile {
  std::filesystem::path path;
  Format format;
};

// Files with one kind of content. `validation` is empty unless their names set some apart.
struct Listing {
  Content content = Content::text;
  std::vector<DataFile> training;
  std::vector<DataFile> validation;
};

enum class Splitting : uint8_t { by_name, none };

// `path` is a file, a folder or a glob. Formats are recognised unless `forced` gives one. Throws UsageError
// if there is no file to read.
Listing list_data(const std::string& path, std::optional<Format> forced, Splitting splitting);

// Makes `files` the validation files, and takes them out of the training files.
void hold_out(Listing& listing, const std::vector<DataFile>& files);

}  // namespace locogym::datasets
