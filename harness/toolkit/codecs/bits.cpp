#include "locogym/codecs/bits.hpp"

#include <ATen/ATen.h>

#include <array>
#include <bit>
#include <cstring>
#include <numeric>

#include "locogym/device.hpp"
#include "locogym/fast_path.hpp"

namespace locogym {
namespace {

static_assert(std::endian::native == std::endian::little, "messages are read a word at a time");

void require_width(int bits) { TORCH_CHECK(bits >= 1 && bits <= 32, "a code has 1 to 32 bits, not ", bits); }

// The plain path works on pieces of gcd(bits, 8) bits, of which both a code and a byte are a whole number.
// It holds each in a byte.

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
  const at::Tensor whole = missing > 0 ? at::constant_pad_nd(pieces, {0, missing}) : pieces;
  if (piece == 8) return whole;
  return whole.unflatten(-1, {count, 8 / piece})
      .bitwise_left_shift(piece_shifts(pieces, piece))
      .sum(-1, /*keepdim=*/false, at::kByte);
}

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

// `dtype` is an integer type that holds the codes.
at::Tensor unpack_plainly(const at::Tensor& packed, int bits, int64_t count, at::ScalarType dtype) {
  const int piece = std::gcd(bits, 8);
  const at::Tensor pieces = bytes_to_pieces(packed.flatten(), piece).narrow(0, 0, count * (bits / piece));
  if (bits == piece) return pieces.to(dtype);
  const at::Tensor bytes = pieces_to_bytes(pieces.view({count, bits / piece}), piece, (bits + 7) / 8);
  const at::Tensor codes = at::zeros({count, 1}, packed.options().dtype(dtype));
  codes.view(at::kByte).narrow(1, 0, bytes.size(1)).copy_(bytes);
  return codes.squeeze(1);
}

// Eight one-byte codes at a time: neighbours merge into pairs, then fours, then one word.
void pack_bytes(const uint8_t* codes, int64_t count, unsigned bits, uint8_t* packed) {
  const auto squeeze = [bits](uint64_t word) {
    word = (word & 0x00FF00FF00FF00FFU) | (word & 0xFF00FF00FF00FF00U) >> (8 - bits);
    word = (word & 0x0000FFFF0000FFFFU) | (word & 0xFFFF0000FFFF0000U) >> (16 - 2 * bits);
    return (word & 0x00000000FFFFFFFFU) | (word & 0xFFFFFFFF00000000U) >> (32 - 4 * bits);
  };
  for (int64_t at = 0; at < count; at += 8, packed += bits) {
    uint64_t word = 0;
    if (at + 64 <= count) {  // far enough from the end to write a whole word
      std::memcpy(&word, codes + at, 8);
      word = squeeze(word);
      std::memcpy(packed, &word, 8);
    } else {
      const int64_t length = std::min<int64_t>(8, count - at);
      std::memcpy(&word, codes + at, length);
      word = squeeze(word);
      std::memcpy(packed, &word, packed_size(length, static_cast<int>(bits)));
    }
  }
}

void pack_words(const int64_t* codes, int64_t count, unsigned bits, uint8_t* packed) {
  uint64_t waiting = 0;
  unsigned held = 0;
  for (int64_t i = 0; i < count; ++i) {
    waiting |= static_cast<uint64_t>(codes[i]) << held;
    for (held += bits; held >= 8; held -= 8, waiting >>= 8U) *packed++ = static_cast<uint8_t>(waiting);
  }
  if (held > 0) *packed = static_cast<uint8_t>(waiting);
}

// A table gives the levels of all the codes in a byte at once.
template <unsigned Bits>
void add_levels_by_byte(float* __restrict values, int64_t count, const uint8_t* packed, const float* levels,
                        const float* scales, int64_t bucket) {
  constexpr int64_t kPerByte = 8 / Bits;
  std::array<std::array<float, kPerByte>, 256> table;  // NOLINT(*-member-init)
  for (unsigned byte = 0; byte < 256; ++byte) {
    for (unsigned i = 0; i < kPerByte; ++i) table[byte][i] = levels[byte >> (i * Bits) & ((1U << Bits) - 1)];
  }
  for (int64_t start = 0; start < count; start += bucket) {
    const float scale = scales != nullptr ? *scales++ : 1;
    const int64_t end = std::min(count, start + bucket);
    int64_t at = start;
    for (; at + kPerByte <= end; at += kPerByte) {
      const auto& row = table[*packed++];
      for (int64_t i = 0; i < kPerByte; ++i) values[at + i] += row[i] * scale;
    }
    for (int64_t i = 0; at + i < end; ++i) values[at + i] += table[*packed][i] * scale;
  }
}

}  // namespace

at::Tensor pack_bits(const at::Tensor& codes, int bits) {
  require_width(bits);
  const int64_t count = codes.numel();
  if (!takes_fast_path(codes)) return pack_plainly(codes, bits);
  at::Tensor packed = at::empty({packed_size(count, bits)}, at::kByte);
  if (codes.element_size() == 1 && bits <= 8) {
    pack_bytes(static_cast<const uint8_t*>(codes.contiguous().const_data_ptr()), count, bits,
               packed.data_ptr<uint8_t>());
  } else {
    pack_words(codes.to(at::kLong).contiguous().const_data_ptr<int64_t>(), count, bits,
               packed.data_ptr<uint8_t>());
  }
  return packed;
}

at::Tensor unpack_bits(const at::Tensor& packed, int bits, int64_t count) {
  require_width(bits);
  const int64_t size = packed_size(count, bits);
  TORCH_CHECK(packed.numel() == size, count, " codes of ", bits, " bits take ", size, " bytes, not ",
              packed.numel());
  if (!takes_fast_path(packed)) return unpack_plainly(packed, bits, count, at::kLong);
  const at::Tensor source = packed.contiguous();
  const auto* bytes = source.const_data_ptr<uint8_t>();
  at::Tensor codes = at::empty({count}, at::kLong);
  auto* code = codes.data_ptr<int64_t>();
  const uint64_t mask = (uint64_t{1} << static_cast<unsigned>(bits)) - 1;
  for (int64_t bit = 0; bit < count * bits; bit += bits) {
    uint64_t word = 0;
    if (bit / 8 + 8 <= size) {
      std::memcpy(&word, bytes + bit / 8, 8);
    } else {
      std::memcpy(&word, bytes + bit / 8, size - bit / 8);
    }
    *code++ = static_cast<int64_t>(word >> static_cast<unsigned>(bit % 8) & mask);
  }
  return codes;
}

void add_levels(const at::Tensor& values, const at::Tensor& packed, int bits, const at::Tensor& levels,
                const at::Tensor& scales, int64_t bucket) {
  const int64_t count = values.numel();
  TORCH_CHECK(packed.numel() == packed_size(count, bits) && levels.numel() == int64_t{1} << bits &&
                  (!scales.defined() || (bucket > 0 && scales.numel() == (count + bucket - 1) / bucket)),
              "add_levels: the codes, levels and scales do not fit ", count, " values of ", bits, " bits");
  const bool buckets_end_on_bytes =
      bits <= 8 && 8 % bits == 0 && (!scales.defined() || bucket * bits % 8 == 0);
  if (!takes_fast_path(values) || !values.is_contiguous() || !buckets_end_on_bytes) {
    const at::Tensor decoded =
        upload(levels, values.device())
            .index_select(0, takes_fast_path(packed) ? unpack_bits(packed, bits, count)
                                                     : unpack_plainly(packed, bits, count, at::kInt));
    if (scales.defined())
      decoded.mul_(scales.unsqueeze(1).expand({-1, std::min(bucket, count)}).flatten().narrow(0, 0, count));
    values.add_(decoded.view_as(values));
    return;
  }
  constexpr std::array kByWidth{add_levels_by_byte<1>, add_levels_by_byte<2>, add_levels_by_byte<4>,
                                add_levels_by_byte<8>};
  kByWidth[std::countr_zero(static_cast<unsigned>(bits))](
      values.data_ptr<float>(), count, packed.contiguous().const_data_ptr<uint8_t>(),
      levels.contiguous().const_data_ptr<float>(),
      scales.defined() ? scales.contiguous().const_data_ptr<float>() : nullptr,
      scales.defined() ? bucket : count);
}

}  // namespace locogym
