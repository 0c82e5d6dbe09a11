#pragma once

// The messages of wire=int8. A block is an fp32 scale and then 256 values, each a whole multiple of it from
// −127 to 127. Only the last block may be shorter, so a message can be cut between blocks.

#include <ATen/core/Tensor.h>

namespace locogym::int8_blocks {

inline constexpr int64_t kValues = 256;
inline constexpr int64_t kScaleBytes = 4;
inline constexpr int64_t kBytes = kScaleBytes + kValues;

constexpr int64_t bytes_for(int64_t values) {
  return values + (values + kValues - 1) / kValues * kScaleBytes;
}
constexpr bool can_be_message(int64_t bytes) { return bytes % kBytes == 0 || bytes % kBytes > kScaleBytes; }

// Both are flat. A value that is not finite makes its block NaN.
at::Tensor pack(const at::Tensor& values);
at::Tensor unpack(const at::Tensor& message);

}  // namespace locogym::int8_blocks
