#include "harness/toolkit/kernels/kernels.hpp"

namespace locogym::cpu::LOCOGYM_ISA {

// Each value hashes its own index in 32-bit arithmetic, so the loop vectorises.
void uniform(float* values, int64_t count, uint64_t key) {
  for (uint32_t i = 0; i < static_cast<uint32_t>(count); ++i) {
    uint32_t x = static_cast<uint32_t>(key) + i * 0x9E3779B9U;
    x = (x ^ (x >> 16U)) * 0x85EBCA6BU + static_cast<uint32_t>(key >> 32U);
    x = (x ^ (x >> 13U)) * 0xC2B2AE35U;
    values[i] = static_cast<float>(static_cast<int32_t>((x ^ (x >> 16U)) >> 8U)) * 0x1p-24F;
  }
}

}  // namespace locogym::cpu::LOCOGYM_ISA
