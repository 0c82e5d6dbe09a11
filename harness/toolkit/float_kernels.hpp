#pragma once

#include <ATen/core/Tensor.h>

#include "locogym/fast_path.hpp"

namespace locogym {

// Whether a CPU kernel may take `values` as one array of floats.
inline bool suits_float_kernels(const at::Tensor& values) {
  return takes_fast_path(values) && values.is_contiguous() && values.scalar_type() == at::kFloat;
}

}  // namespace locogym
