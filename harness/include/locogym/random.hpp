#pragma once

#include <ATen/core/Generator.h>
#include <ATen/core/Tensor.h>

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>

namespace locogym {

// A random stream (SplitMix64) named by a key such as {seed, purpose, node, step}. Equal keys give
// equal draws in any process. Tensors are on the CPU, unless a device is named.
// Never use LibTorch's default generator in a node: all threads share it.
class Random {
 public:
  explicit Random(std::initializer_list<uint64_t> key);

  uint64_t bits() { return mix(state_ += kIncrement); }
  double uniform() { return static_cast<double>(bits() >> 11U) * 0x1p-53; }  // in [0, 1)
  int64_t below(int64_t limit);                                              // in [0, limit)

  at::Tensor uniform(at::IntArrayRef shape);  // fp32 in [0, 1)
  at::Tensor normal(at::IntArrayRef shape);   // fp32, mean 0, deviation 1
  at::Tensor permutation(int64_t count);      // int64
  // The same values as uniform(shape), computed on `device`.
  at::Tensor uniform(at::IntArrayRef shape, at::Device device);
  void fill_uniform(std::span<float> values);  // with those too
  // As that many calls of bits().
  void skip(uint64_t draws) { state_ += draws * kIncrement; }

  // A CPU generator seeded from this stream, for ATen operations that take one.
  at::Generator generator();

  // A bijection of 64-bit integers in which every output bit depends on every input bit.
  static uint64_t mix(uint64_t x) {
    x = (x ^ (x >> 30U)) * 0xBF58476D1CE4E5B9ULL;
    x = (x ^ (x >> 27U)) * 0x94D049BB133111EBULL;
    return x ^ (x >> 31U);
  }

 private:
  static constexpr uint64_t kIncrement = 0x9E3779B97F4A7C15ULL;

  uint64_t state_ = 0;
  std::optional<at::Generator> generator_;
};

}  // namespace locogym
