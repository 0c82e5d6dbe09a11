#include "datasets/reading/recognise.hpp"

#include <algorithm>
#include <array>
#include <cctype>

#include "datasets/reading/bytes.hpp"
#include "datasets/reading/images.hpp"
#include "datasets/reading/token_files.hpp"
#include "datasets/reading/unpacker.hpp"
#include "locogym/error.hpp"
#include "locogym/files.hpp"

namespace locogym::datasets {
namespace {

bool has_control_bytes(std::string_view bytes) {
  return std::ranges::any_of(bytes, [](unsigned char c) { return c < ' ' && std::isspace(c) == 0; });
}

// Whole records, whose first bytes are classes that vary. A file of tokens fails at least one of the three.
bool is_cifar_batch(const std::filesystem::path& file, std::string_view head) {
  std::error_code unknown;
  const uintmax_t size = std::filesystem::file_size(file, unknown);
  if (unknown || size % kCifarRecordBytes != 0) return false;
  bool odd_record_has_class = false;  // for tokens below 256, these bytes would all be 0
  for (size_t record = 0; record * kCifarRecordBytes < head.size(); ++record) {
    const auto label = static_cast<unsigned char>(head[record * kCifarRecordBytes]);
    if (label >= kCifarClasses) return false;
    odd_record_has_class |= record % 2 == 1 && label != 0;
  }
  return odd_record_has_class;
}

bool decodes_as_text(std::string_view bytes) {
  try {
    normalise_text(std::string(bytes), "");
    return true;
  } catch (const UsageError&) {
    return false;
  }
}

// The head may end in the middle of a character of UTF-16.
bool is_binary(std::string_view head) {
  return head.find('\0') != std::string_view::npos && !decodes_as_text(head) &&
         (head.size() < kShardHeaderBytes || !decodes_as_text(head.substr(0, head.size() - 2)));
}

// By the names of its first members, since the others cannot be reached without unpacking it all.
bool is_cifar_archive(const std::filesystem::path& file) {
  constexpr size_t kInspectedBytes = 1 << 16;
  const std::string head = read_head(file, kInspectedBytes);
  return std::ranges::any_of(std::array{"data_batch_", "test_batch", "cifar-10-batches"},
                             [&](const char* name) { return head.find(name) != std::string::npos; });
}

bool is_table(const std::string& name, std::string_view head) {
  using namespace std::string_view_literals;
  return head.starts_with("PAR1\x15") || head.starts_with("ARROW1\0\0"sv) || name.ends_with(".parquet") ||
         name.ends_with(".arrow") || name.ends_with(".arrows") || name.ends_with(".feather");
}

Format format_of(const std::filesystem::path& file, std::string_view head) {
  using namespace std::string_view_literals;
  constexpr size_t kTarMagicOffset = 257;
  const std::string name = plain_name(file);
  if (head.starts_with(kNpyMagic) || name.ends_with(".npy")) return Format::npy;
  if (has_shard_header(head)) return Format::token_shard;
  if (is_table(name, head)) return Format::table;
  if (name.ends_with(".bin")) {
    if (is_cifar_name(name) || is_cifar_batch(file, head)) return Format::cifar_batch;
    // Tokens below 256 are byte for byte what UTF-16 text is, so only the name can tell.
    if (has_control_bytes(head) || head.empty()) return Format::bare_tokens;
  }
  if (head.starts_with("\0\0\x08\x03"sv) || name.ends_with("idx3-ubyte")) return Format::idx_images;
  if (head.starts_with("\0\0\x08\x01"sv) || name.ends_with("idx1-ubyte")) return Format::idx_labels;
  if (head.size() > 512 && head.compare(kTarMagicOffset, 5, "ustar") == 0 && has_control_bytes(head))
    return Format::cifar_archive;
  // The text reader also finds JSON Lines by their first line, which it has to decode first.
  return name.ends_with(".jsonl") || name.ends_with(".ndjson") || name.ends_with(".json") ? Format::json_lines
                                                                                          : Format::text;
}

}  // namespace

std::optional<std::string_view> foreign_format(std::string_view head) {
  using Sign = std::pair<std::string_view, std::string_view>;
  constexpr std::array kSigns{
      Sign{"PK\x03\x04", "a zip archive (or .npz, .pt or .docx); unpack it, or save it as text"},
      Sign{"\x28\xB5\x2F\xFD", "zstd within a pipe or another packing; give the plain .zst file"},
      Sign{"\xFD"
           "7zXZ",
           "xz within a pipe or another packing; give the plain .xz file"},
      Sign{"BZh91AY", "compressed with bzip2; unpack it, or use gzip, zstd or xz"},
      Sign{"PAR1\x15", "Parquet; give the file itself, and no format"},
      Sign{"%PDF-", "a PDF; export its text"},
      Sign{"\x80\x02}", "a Python pickle; for CIFAR-10, use the binary version"},
      Sign{"version https://git-lfs", "a Git LFS pointer; fetch the data with `git lfs pull`"}};
  for (const auto& [sign, advice] : kSigns) {
    if (head.starts_with(sign)) return advice;
  }
  return std::nullopt;
}

bool is_among(std::string_view word, std::string_view words) {
  while (!words.empty()) {
    const std::string_view first = words.substr(0, words.find(' '));
    if (first == word) return true;
    words.remove_prefix(std::min(first.size() + 1, words.size()));
  }
  return false;
}

std::string plain_name(const std::filesystem::path& file) {
  std::string name = file.filename();
  std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::tolower(c); });
  return std::string(without_packing(name));
}

Recognition recognise(const std::filesystem::path& file) {
  constexpr size_t kBinHeadBytes = 64 * kCifarRecordBytes;
  const std::string head =
      read_head(file, plain_name(file).ends_with(".bin") ? kBinHeadBytes : kShardHeaderBytes);
  Recognition found{.format = format_of(file, head),
                    .has_header = head.starts_with(kNpyMagic) || has_shard_magic(head),
                    .is_binary = is_binary(std::string_view(head).substr(0, kShardHeaderBytes)),
                    .foreign = foreign_format(head)};
  // Tokens and pixels may begin with any few bytes; these two are what a .bin file or a table often is
  // instead.
  if (found.format >= Format::table && !head.starts_with("PK") && !head.starts_with("version"))
    found.foreign.reset();
  if (found.format == Format::cifar_archive && !is_cifar_archive(file))
    found.foreign = "a tar archive; unpack it";
  if (found.format == Format::table && packing_of_file(file) != Packing::none)
    found.foreign = "a table within a packing; unpack it";
  return found;
}

std::vector<std::filesystem::path> tokenizer_files(const std::filesystem::path& tokenizer) {
  if (!std::filesystem::is_directory(tokenizer)) return {tokenizer};
  std::vector<std::filesystem::path> files;
  for (const auto& entry : std::filesystem::directory_iterator(tokenizer)) {
    const std::string name = entry.path().filename();
    if (is_among(entry.path().extension().string(), ".json .txt .model") && !name.ends_with(".index.json"))
      files.push_back(entry.path());
  }
  std::ranges::sort(files);
  return files;
}

}  // namespace locogym::datasets
