#include "locogym/random.hpp"

#include <ATen/ATen.h>
#include <ATen/CPUGeneratorImpl.h>

#include <stdexcept>

#include "harness/toolkit/kernels/kernels.hpp"

namespace locogym {

Random::Random(std::initializer_list<uint64_t> key) {
  for (const uint64_t part : key) state_ = mix(state_ + kIncrement) ^ part;
  state_ = mix(state_);
}

int64_t Random::below(int64_t limit) {
  if (limit < 1) throw std::invalid_argument("Random::below needs a limit of 1 or more");
  // The bias, limit / 2^64, is far below anything that a run could show.
  return static_cast<int64_t>((static_cast<__uint128_t>(bits()) * static_cast<uint64_t>(limit)) >> 64U);
}

at::Tensor Random::uniform(at::IntArrayRef shape) {
  at::Tensor result = at::empty(shape, at::kFloat);
  auto* values = result.data_ptr<float>();
  const int64_t count = result.numel();
  constexpr int64_t kRun = 4096;
  for (int64_t start = 0; start < count; start += kRun) {
    LOCOGYM_DISPATCH(cpu, uniform)(values + start, std::min(kRun, count - start), bits());
  }
  return result;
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
