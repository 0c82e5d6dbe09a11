#include "locogym/random.hpp"

#include <ATen/ATen.h>
#include <ATen/CPUGeneratorImpl.h>

#include <stdexcept>

#include "harness/toolkit/kernels/kernels.hpp"
#include "locogym/device.hpp"
#include "locogym/fast_path.hpp"

namespace locogym {

namespace {

constexpr int64_t kRun = 4096;  // uniform values to a key

// x ^= x >> bits, as for unsigned integers
void fold(const at::Tensor& x, int bits) {
  x.bitwise_xor_(x.bitwise_right_shift(bits).bitwise_and_((int64_t{1} << (32 - bits)) - 1));
}

// kernels/uniform.cpp in int32, which wraps alike. keys: [runs, 2], the low and the high half
at::Tensor hashed_runs(const at::Tensor& keys) {
  const at::Tensor x =
      keys.narrow(1, 0, 1) + at::arange(kRun, keys.options()).mul_(static_cast<int32_t>(0x9E3779B9U));
  fold(x, 16);
  fold(x.mul_(static_cast<int32_t>(0x85EBCA6BU)).add_(keys.narrow(1, 1, 1)), 13);
  fold(x.mul_(static_cast<int32_t>(0xC2B2AE35U)), 16);
  return x.bitwise_right_shift_(8).bitwise_and_(0xFFFFFF).to(at::kFloat).mul_(0x1p-24);
}

}  // namespace

Random::Random(std::initializer_list<uint64_t> key) {
  for (const uint64_t part : key) state_ = mix(state_ + kIncrement) ^ part;
  state_ = mix(state_);
}

int64_t Random::below(int64_t limit) {
  if (limit < 1) throw std::invalid_argument("Random::below needs a limit of 1 or more");
  // The bias, limit / 2^64, is far below anything that a run could show.
  return static_cast<int64_t>((static_cast<__uint128_t>(bits()) * static_cast<uint64_t>(limit)) >> 64U);
}

void Random::fill_uniform(std::span<float> values) {
  const int64_t count = std::ssize(values);
  for (int64_t start = 0; start < count; start += kRun)
    LOCOGYM_DISPATCH(cpu, uniform)(values.data() + start, std::min(kRun, count - start), bits());
}

at::Tensor Random::uniform(at::IntArrayRef shape) {
  at::Tensor result = at::empty(shape, at::kFloat);
  fill_uniform({result.data_ptr<float>(), static_cast<size_t>(result.numel())});
  return result;
}

at::Tensor Random::uniform(at::IntArrayRef shape, at::Device device) {
  const at::Tensor like = at::empty({0}, device);
  if (takes_fast_path(like)) return uniform(shape);
  const int64_t count = c10::multiply_integers(shape);
  const at::Tensor keys = at::empty({(count + kRun - 1) / kRun, 1}, at::kLong);
  std::generate_n(keys.data_ptr<int64_t>(), keys.numel(), [&] { return static_cast<int64_t>(bits()); });
  return hashed_runs(upload(keys.view(at::kInt), device)).flatten().narrow(0, 0, count).view(shape);
}

at::Tensor Random::normal(at::IntArrayRef shape) { return at::randn(shape, generator(), at::kFloat); }

at::Tensor Random::permutation(int64_t count) {
  at::Tensor result = at::arange(count, at::kLong);
  auto* values = result.data_ptr<int64_t>();
  for (int64_t i = count - 1; i > 0; --i) std::swap(values[i], values[below(i + 1)]);
  return result;
}

at::Generator Random::generator() {
  if (!generator_) generator_ = at::detail::createCPUGenerator(bits());
  return *generator_;
}

}  // namespace locogym
