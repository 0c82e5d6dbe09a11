#pragma once

#include <vector>

#include "locogym/codecs/codec.hpp"

namespace locogym {

// Two bits a value. For each tensor, with mean c, sample deviation σ and s = 1.5σ:
// code = clamp(round((x − c)/s + 2), 0, 3), halves to even.
class TwoBit final : public Codec {
 public:
  enum class Levels : uint8_t {
    centroid,  // c plus the mean of x − c within the code: 20 more bytes a tensor
    uniform,   // c + (code − 2)s: 8 more bytes a tensor
  };

  // The input is tensors of these sizes, end to end. An empty one costs nothing.
  explicit TwoBit(std::vector<int64_t> sizes, Levels levels = Levels::centroid);

  [[nodiscard]] at::Tensor encode(const at::Tensor& values, Random& random) const override;
  void add_decoded(const at::Tensor& message, const at::Tensor& values, double scale) const override;
  // The codec for that many of its inputs end to end, whose message is their messages end to end.
  [[nodiscard]] TwoBit repeated(int64_t times) const;

 private:
  std::vector<int64_t> sizes_;
  Levels levels_;
};

// Unbiased stochastic rounding to `levels` steps of each bucket's norm: ⌈log₂(2·levels + 1)⌉ bits a
// value and 4 bytes a bucket. `levels` is 1 to 127.
class Qsgd final : public Codec {
 public:
  Qsgd(int levels, int64_t bucket);

  [[nodiscard]] at::Tensor encode(const at::Tensor& values, Random& random) const override;
  void add_decoded(const at::Tensor& message, const at::Tensor& values, double scale) const override;

 private:
  int levels_;
  int64_t bucket_;
  int bits_;
};

// Four-bit floats: a sign and the nearest of 0, a/64, a/32, …, a, where a is the largest magnitude in
// each 256 values and takes 4 bytes.
class E3m0 final : public Codec {
 public:
  [[nodiscard]] at::Tensor encode(const at::Tensor& values, Random& random) const override;
  void add_decoded(const at::Tensor& message, const at::Tensor& values, double scale) const override;
};

// The sign of each value, in one bit. A bit cannot say zero, so choose what happens to zeros.
class Sign final : public Codec {
 public:
  enum class Zeros : uint8_t {
    keep,  // a message that holds a zero takes a second bit a value, so lengths differ
    coin,  // a zero becomes +1 or −1 with equal chance
    plus,  // a zero becomes +1
  };

  explicit Sign(Zeros zeros) : zeros_(zeros) {}

  [[nodiscard]] at::Tensor encode(const at::Tensor& values, Random& random) const override;
  void add_decoded(const at::Tensor& message, const at::Tensor& values, double scale) const override;

  // What encode() gives in turn for `count` slices of `length` values, a multiple of 8. The last may be
  // shorter, or empty.
  [[nodiscard]] JoinedPieces encode_slices(const at::Tensor& values, int64_t length, int64_t count,
                                           Random& random) const;
  // The sum of what the messages stand for, each of `length` values.
  [[nodiscard]] at::Tensor sum_of_decoded(const JoinedPieces& messages, int64_t length) const;

 private:
  Zeros zeros_;
};

}  // namespace locogym
