#pragma once

// pack_bits and unpack_bits in plain ATen. They work on pieces of gcd(bits, 8) bits, of which both a code and
// a byte are a whole number, and hold each piece in a byte.

#include <ATen/core/Tensor.h>

namespace locogym {

at::Tensor pack_plainly(const at::Tensor& codes, int bits);
// [..., bytes] to [..., count], in an integer `dtype` that holds the codes.
at::Tensor unpack_plainly(const at::Tensor& packed, int bits, int64_t count, at::ScalarType dtype);

}  // namespace locogym
