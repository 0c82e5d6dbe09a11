#include "benchmarks/micro/kernels/peak.hpp"

namespace locogym::bench::LOCOGYM_ISA {

using namespace simd::LOCOGYM_ISA;

double multiply_add(int64_t rounds) {
  constexpr int kChains = 12;  // more than two pipelines with a latency of five can hold
  volatile float opaque = 0.5F;
  const Floats half = splat(opaque);
  Floats chains[kChains];
  for (Floats& chain : chains) chain = splat(opaque);
  for (int64_t round = 0; round < rounds; ++round) {
#pragma GCC unroll 12
    for (Floats& chain : chains) chain = chain * half + half;
  }
  for (const Floats chain : chains) opaque = sum_lanes(chain);
  return 2.0 * kLanes * kChains * static_cast<double>(rounds);
}

}  // namespace locogym::bench::LOCOGYM_ISA
