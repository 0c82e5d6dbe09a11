#pragma once

#include "locogym/cpu.hpp"
#include "locogym/simd.hpp"

namespace locogym::bench {

// Does nothing but independent multiply-adds in registers. Returns how many operations that was.
LOCOGYM_FOR_EACH_ISA(double multiply_add(int64_t rounds);)

}  // namespace locogym::bench
