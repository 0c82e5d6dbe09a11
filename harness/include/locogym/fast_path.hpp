#pragma once

#include <ATen/core/Tensor.h>

namespace locogym {

// While one lives, this thread's codecs and linear algebra take the plain ATen path that GPUs take,
// on the CPU too. Tests compare the fast paths with it.
class PlainPathGuard {
 public:
  PlainPathGuard();
  PlainPathGuard(const PlainPathGuard&) = delete;
  PlainPathGuard& operator=(const PlainPathGuard&) = delete;
  ~PlainPathGuard();
};

// Whether a hand-written CPU path may be used for this tensor.
bool takes_fast_path(const at::Tensor& tensor);

}  // namespace locogym
