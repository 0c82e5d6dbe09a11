#pragma once

#include <ATen/core/Tensor.h>

namespace locogym {

// orthonormalise_rows for contiguous fp32 on a CPU. A row is dependent if no more than `least_share` of it is
// left.
at::Tensor gram_schmidt(const at::Tensor& rows, double least_share);

}  // namespace locogym
