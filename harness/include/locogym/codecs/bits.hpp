#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>

namespace locogym {

constexpr int64_t packed_size(int64_t count, int bits) { return (count * bits + 7) / 8; }

// Flat integer or bool codes, each below 2^bits, as packed_size() bytes, lowest bits first. `bits` is
// 1 to 32.
at::Tensor pack_bits(const at::Tensor& codes, int bits);
// The inverse, as int64.
at::Tensor unpack_bits(const at::Tensor& packed, int bits, int64_t count);

// values[i] += levels[code i] × scales[i / bucket], for packed codes and 2^bits fp32 levels. Without
// `scales` the factor is 1.
void add_levels(const at::Tensor& values, const at::Tensor& packed, int bits, const at::Tensor& levels,
                const at::Tensor& scales = {}, int64_t bucket = 0);

}  // namespace locogym
