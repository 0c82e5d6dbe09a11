#include "datasets/reading/recognise.hpp"

#include <algorithm>
#include <array>
#include <cctype>

#include "datasets/reading/bytes.hpp"
#include "datasets/reading/images.hpp"
#include "datasets/reading/token_files.hpp"
#include "locogym/error.hpp"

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

}  // namespace

void refuse_wider_than_uint16(const std::filesystem::path& file) {
  constexpr size_t kInspectedBytes = 1024;
  constexpr uint16_t kMostHighHalf = 7;  // of an id below 2^19
  const std::string head = read_head(file, kInspectedBytes);
  if (head.size() < kInspectedBytes) return;
  std::array<uint16_t, 2> largest{};  // at even places, and at odd ones
  for (size_t i = 0; i < head.size() / 2; ++i)
    largest[i % 2] = std::max(largest[i % 2], little_endian_at<uint16_t>(head, 2 * i));
  if (largest[0] <= 4 * kMostHighHalf || largest[1] > kMostHighHalf) return;
  throw UsageError(named(file) +
                   " has no header, and read as uint16, every second token is 0 or near it. Give its type "
                   "with format=uint32 or format=uint16, or save it as .npy.");
}

std::string plain_name(const std::filesystem::path& file) {
  std::string name = file.filename();
  std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::tolower(c); });
  if (name.ends_with(".gz")) name.resize(name.size() - 3);
  return name;
}

Format recognise(const std::filesystem::path& file) {
  using namespace std::string_view_literals;
  constexpr size_t kHeadBytes = 64 * kCifarRecordBytes;
  constexpr size_t kTarMagicOffset = 257;
  const std::string name = plain_name(file);
  const bool is_bin = name.ends_with(".bin");
  const std::string head = read_head(file, is_bin ? kHeadBytes : kShardHeaderBytes);
  if (head.starts_with("\x93NUMPY") || name.ends_with(".npy")) return Format::npy;
  if (has_shard_header(head)) return Format::token_shard;
  if (is_bin) {
    if (is_cifar_name(name) || is_cifar_batch(file, head)) return Format::cifar_batch;
    // Tokens below 256 are byte for byte what UTF-16 text is, so only the name can tell.
    if (has_control_bytes(head) || head.empty()) return Format::bare_uint16;
  }
  if (head.starts_with("\0\0\x08\x03"sv) || name.ends_with("idx3-ubyte")) return Format::idx_images;
  if (head.starts_with("\0\0\x08\x01"sv) || name.ends_with("idx1-ubyte")) return Format::idx_labels;
  if (head.size() > 512 && head.compare(kTarMagicOffset, 5, "ustar") == 0 && has_control_bytes(head))
    return Format::cifar_archive;
  // The text reader also finds JSON Lines by their first line, which it has to decode first.
  return name.ends_with(".jsonl") || name.ends_with(".ndjson") ? Format::json_lines : Format::text;
}

}  // namespace locogym::datasets
