#include "datasets/reading/images.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "datasets/reading/bytes.hpp"
#include "datasets/reading/tar.hpp"
#include "locogym/error.hpp"

namespace locogym::datasets {
namespace {

void require_shape(Images& images, const std::array<int64_t, 3>& shape, const std::string& source) {
  if (images.image_bytes() != 0 && images.shape != shape) {
    throw UsageError(fmt::format("{} has images of {}, and the others are {}; give one data set", source,
                                 fmt::join(shape, " × "), fmt::join(images.shape, " × ")));
  }
  images.shape = shape;
}

// IDX: the bytes 0, 0, 8 (unsigned bytes) and the number of axes; a big-endian size for each; the values.
// Appends the values, and returns the sizes.
std::vector<int64_t> append_idx(const std::filesystem::path& file, size_t axes, std::string& values) {
  const Bytes content = map_unpacked(file);
  const std::string_view bytes = content.view;
  const size_t header = 4 * (axes + 1);
  if (bytes.size() < header) {
    throw UsageError(
        fmt::format("{} is truncated: it ends at byte {}, within its header of {} bytes. Copy it again.",
                    named(file), bytes.size(), header));
  }
  const auto word = [&](size_t index) {
    return __builtin_bswap32(little_endian_at<uint32_t>(bytes, 4 * index));
  };
  if (word(0) != 0x800 + axes) {
    throw UsageError(fmt::format("{} has the magic number {} at byte 0, and IDX {} have {}. Copy it again.",
                                 named(file), word(0), axes == 1 ? "labels" : "images", 0x800 + axes));
  }
  std::vector<int64_t> sizes;
  double promised = 1;
  for (size_t axis = 1; axis <= axes; ++axis) promised *= static_cast<double>(sizes.emplace_back(word(axis)));
  const auto present = static_cast<double>(bytes.size() - header);
  if (promised == 0) throw UsageError(named(file) + " is empty: its header has a size of 0. Copy it again.");
  if (promised != present) {
    throw UsageError(fmt::format(
        "{} is {}: its header promises {} values, or {} bytes, but it ends at byte {}. Copy it again.",
        named(file), present < promised ? "truncated" : "too long", fmt::join(sizes, " × "),
        promised + static_cast<double>(header), bytes.size()));
  }
  values += bytes.substr(header);
  return sizes;
}

void append_cifar(std::string_view bytes, const std::string& source, Images& images) {
  if (bytes.empty() || bytes.size() % kCifarRecordBytes != 0) {
    throw UsageError(
        fmt::format("{} is truncated: it ends at byte {}, within record {}, and a CIFAR-10 record has {} "
                    "bytes. Copy it again.",
                    source, bytes.size(), bytes.size() / kCifarRecordBytes, kCifarRecordBytes));
  }
  require_shape(images, {3, 32, 32}, source);
  images.pixels.reserve(images.pixels.size() + bytes.size());
  for (size_t start = 0; start < bytes.size(); start += kCifarRecordBytes) {
    if (const auto label = static_cast<unsigned char>(bytes[start]); label >= kCifarClasses) {
      throw UsageError(fmt::format("{} has the class {} at byte {}, and CIFAR-10 has 0 to {}. Copy it again.",
                                   source, label, start, kCifarClasses - 1));
    }
    images.labels += bytes[start];
    images.pixels += bytes.substr(start + 1, kCifarRecordBytes - 1);
  }
}

void append_cifar_archive(const std::filesystem::path& file, Images& training, Images& validation) {
  const auto members = read_tar(file, is_cifar_name);
  if (members.empty()) {
    throw UsageError(named(file) +
                     " is a tar archive without CIFAR-10's data_batch_N.bin. Unpack it; for CIFAR-10, use "
                     "the binary version.");
  }
  for (const auto& [name, bytes] : members)
    append_cifar(bytes, fmt::format("'{}' in {}", name, named(file)),
                 name.starts_with("test") ? validation : training);
}

// An archive's own test images go to `held_out`. Returns which images each file gave, or gave the labels of.
std::vector<Tail::Extent> append_files(const std::vector<DataFile>& files, Images& images, Images& held_out) {
  const auto image_count = [&] {
    return images.pixels.empty() ? 0 : std::ssize(images.pixels) / images.image_bytes();
  };
  std::vector<Tail::Extent> extents;
  for (const auto& [file, format] : files) {
    const auto place = [&] {
      return format == Format::idx_labels ? std::ssize(images.labels) : image_count();
    };
    const int64_t begin = place();
    if (format == Format::idx_labels) append_idx(file, 1, images.labels);
    if (format == Format::cifar_batch) append_cifar(map_unpacked(file).view, named(file), images);
    if (format == Format::cifar_archive) append_cifar_archive(file, images, held_out);
    if (format == Format::idx_images) {
      const std::vector<int64_t> sizes = append_idx(file, 3, images.pixels);
      require_shape(images, {1, sizes[1], sizes[2]}, named(file));
    }
    extents.push_back({begin, place()});
  }
  const int64_t count = image_count();
  if (count != std::ssize(images.labels)) {
    throw UsageError(
        fmt::format("{}{} has {} images and {} labels. Give the folder that holds the files of both.",
                    named(files.front().path), files.size() > 1 ? ", with the others of its split," : "",
                    count, images.labels.size()));
  }
  return extents;
}

}  // namespace

bool is_cifar_name(std::string_view name) {
  return name == "test_batch.bin" || (name.starts_with("data_batch_") && name.ends_with(".bin"));
}

ImageSplits read_images(const Listing& listing) {
  ImageSplits splits;
  auto& [training, validation, tail] = splits;
  Images test_of_archive;
  std::vector<Tail::Extent> extents = append_files(listing.training, training, test_of_archive);
  if (listing.validation.empty()) validation = std::move(test_of_archive);
  append_files(listing.validation, validation, validation);
  if (validation.labels.empty()) {
    const int64_t kept = start_of_last_tenth(std::ssize(training.labels));
    tail = {std::move(extents), kept};
    validation = {training.shape, training.pixels.substr(kept * training.image_bytes()),
                  training.labels.substr(kept)};
    training.pixels.resize(kept * training.image_bytes());
    training.labels.resize(kept);
  }
  if (training.labels.empty())
    throw UsageError(named(listing.training.front().path) + " leaves no images for training; give more");
  require_shape(training, validation.shape, "the validation data");
  return splits;
}

}  // namespace locogym::datasets
