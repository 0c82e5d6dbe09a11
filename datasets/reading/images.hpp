#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "datasets/reading/listing.hpp"

namespace locogym::datasets {

// A class, then 3 × 32 × 32 pixels.
inline constexpr size_t kCifarRecordBytes = 3073;
inline constexpr int kCifarClasses = 10;

struct Images {
  std::array<int64_t, 3> shape{};  // channels, height, width
  std::string pixels;              // uint8 [count, channels, height, width]
  std::string labels;              // uint8 [count]

  [[nodiscard]] int64_t image_bytes() const { return shape[0] * shape[1] * shape[2]; }
};

struct ImageSplits {
  Images training;
  Images validation;
  std::optional<Tail> tail;  // if that is what `validation` is
};

// As CIFAR-10's own files are named. `name` is in lower case.
bool is_cifar_name(std::string_view name);

// Where nothing is set apart for validation, the last tenth is. Throws UsageError for a bad file.
ImageSplits read_images(const Listing& listing);

}  // namespace locogym::datasets
