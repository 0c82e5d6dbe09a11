#include "harness/toolkit/codecs/plain_bits.hpp"

#include <ATen/ATen.h>

#include <numeric>

#include "locogym/codecs/bits.hpp"

namespace locogym {
namespace {

at::Tensor piece_shifts(const at::Tensor& bytes, int piece) {
  return at::arange(0, 8, piece, bytes.options());
}

// Along the last axis, lowest first.
at::Tensor bytes_to_pieces(const at::Tensor& bytes, int piece) {
  if (piece == 8) return bytes;
  return bytes.unsqueeze(-1)
      .bitwise_right_shift(piece_shifts(bytes, piece))
      .bitwise_and_((1 << piece) - 1)
      .flatten(-2);
}

// The inverse, as `count` bytes along the last axis. Pieces that are missing are zero.
at::Tensor pieces_to_bytes(const at::Tensor& pieces, int piece, int64_t count) {
  const int64_t missing = count * (8 / piece) - pieces.size(-1);
  at::Tensor whole = missing > 0 ? at::constant_pad_nd(pieces, {0, missing}) : pieces;
  if (piece == 8) return whole;
  return whole.unflatten(-1, {count, 8 / piece})
      .bitwise_left_shift(piece_shifts(pieces, piece))
      .sum(-1, /*keepdim=*/false, at::kByte);
}

}  // namespace

at::Tensor pack_plainly(const at::Tensor& codes, int bits) {
  const int piece = std::gcd(bits, 8);
  const int64_t count = codes.numel();
  const at::Tensor wide = codes.element_size() * 8 < bits ? codes.to(at::kLong) : codes;
  const at::Tensor bytes =
      wide.contiguous().as_strided({count, 1}, {1, 1}).view(at::kByte).narrow(1, 0, (bits + 7) / 8);
  const at::Tensor pieces = bits == piece ? bytes : bytes_to_pieces(bytes, piece).narrow(1, 0, bits / piece);
  const at::Tensor packed = pieces_to_bytes(pieces.flatten(), piece, packed_size(count, bits));
  return packed.is_alias_of(codes) || !packed.is_contiguous() ? packed.clone(at::MemoryFormat::Contiguous)
                                                              : packed;
}

at::Tensor unpack_plainly(const at::Tensor& packed, int bits, int64_t count, at::ScalarType dtype) {
  const int piece = std::gcd(bits, 8);
  const at::Tensor pieces = bytes_to_pieces(packed, piece).narrow(-1, 0, count * (bits / piece));
  if (bits == piece) return pieces.to(dtype);
  const at::Tensor bytes =
      pieces_to_bytes(pieces.unflatten(-1, {count, bits / piece}), piece, (bits + 7) / 8);
  const at::Tensor codes =
      at::zeros(bytes.select(-1, 0).unsqueeze(-1).sizes(), packed.options().dtype(dtype));
  codes.view(at::kByte).narrow(-1, 0, bytes.size(-1)).copy_(bytes);
  return codes.squeeze(-1);
}

}  // namespace locogym
