#include "harness/checkpoint/checkpoint_file.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cstring>

#include "locogym/error.hpp"

namespace locogym {
namespace {

constexpr std::string_view kCheckpointMagic = "LOCOCKPT";
constexpr int64_t kHeaderRecord = -1;  // the others are numbered by their node
constexpr int64_t kDigestSize = 64;
constexpr int64_t kNumberSize = 8;

}  // namespace

CheckpointWriter::CheckpointWriter(const std::filesystem::path& path, const Json& header) : file_(path) {
  write(kCheckpointMagic);
  write_number(kCheckpointVersion);
  add_node(kHeaderRecord, dump(header));
}

void CheckpointWriter::write(std::string_view bytes) {
  hash_.add(bytes);
  file_.write(bytes);
}

void CheckpointWriter::write_number(int64_t number) {
  write({reinterpret_cast<const char*>(&number), sizeof number});
}

void CheckpointWriter::add_node(int node, std::string_view state) {
  write_number(node);
  write_number(std::ssize(state));
  write(state);
}

void CheckpointWriter::commit() {
  file_.write(hash_.hex());
  file_.commit();
}

CheckpointReader::CheckpointReader(const std::filesystem::path& path)
    : file_(path, std::ios::binary | std::ios::ate) {
  const int64_t end = static_cast<int64_t>(file_.tellg()) - kDigestSize;
  constexpr int64_t kBlock = int64_t{1} << 20U;
  Sha256 hash;
  for (int64_t at = 0; at < end; at += kBlock) hash.add(read({at, std::min(kBlock, end - at)}));
  if (end < 2 * kNumberSize || read({0, kNumberSize}) != kCheckpointMagic ||
      read({end, kDigestSize}) != hash.hex()) {
    throw DamagedCheckpoint("its checksum does not match");
  }
  if (const int64_t version = number_at(kNumberSize); version > kCheckpointVersion) {
    throw UsageError(fmt::format(
        "checkpoint '{}' has format version {}, and this locogym reads up to {}. Upgrade locogym.",
        path.string(), version, kCheckpointVersion));
  }
  for (int64_t at = 2 * kNumberSize; at < end;) {
    const Extent extent{at + 2 * kNumberSize, number_at(at + kNumberSize)};
    if (extent.size < 0 || extent.size > end - extent.start)
      throw DamagedCheckpoint("a record runs past its end");
    records_[number_at(at)] = extent;
    at = extent.start + extent.size;
  }
  header_ = Json::parse(node(kHeaderRecord), nullptr, /*allow_exceptions=*/false);
  if (!header_.is_object()) throw DamagedCheckpoint("its header is not JSON");
}

std::string CheckpointReader::read(Extent extent) {
  std::string bytes(extent.size, '\0');
  if (!file_.seekg(extent.start).read(bytes.data(), extent.size))
    throw DamagedCheckpoint("it cannot be read");
  return bytes;
}

int64_t CheckpointReader::number_at(int64_t position) {
  int64_t number = 0;
  std::memcpy(&number, read({position, kNumberSize}).data(), sizeof number);
  return number;
}

std::string CheckpointReader::node(int node) {
  const auto found = records_.find(node);
  if (found == records_.end()) throw DamagedCheckpoint(fmt::format("the checkpoint lacks record {}", node));
  return read(found->second);
}

CheckpointFolder::CheckpointFolder(const std::filesystem::path& database, int64_t run,
                                   std::string started_at) {
  std::erase_if(started_at, [](char c) { return c == '-' || c == ':'; });
  path_ =
      std::filesystem::absolute(database).string() + fmt::format("{}/run-{}-{}", kSuffix, run, started_at);
}

std::filesystem::path CheckpointFolder::file_for(int64_t step) const {
  return path_ / fmt::format("step-{}.ckpt", step);
}

std::vector<int64_t> CheckpointFolder::steps() const {
  std::vector<int64_t> found;
  std::error_code no_folder;
  for (const auto& entry : std::filesystem::directory_iterator(path_, no_folder)) {
    const std::string name = entry.path().filename();
    int64_t step = -1;
    std::from_chars(name.data() + (name.find('-') + 1), name.data() + name.size(), step);
    if (entry.path() == file_for(step)) found.push_back(step);
  }
  std::ranges::sort(found, std::greater());
  return found;
}

void CheckpointFolder::keep_only_latest(int64_t step) const {
  int kept = 0;
  std::error_code ignored;  // a file left behind costs only space
  for (const int64_t other : steps()) {
    if (other > step || ++kept > 2) std::filesystem::remove(file_for(other), ignored);
  }
}

void CheckpointFolder::remove() const {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
  std::filesystem::remove(path_.parent_path(), ignored);  // if it is now empty
}

}  // namespace locogym
