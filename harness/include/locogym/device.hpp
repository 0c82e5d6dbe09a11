#pragma once

// A GPU works through a queue. Whatever reads a result on the host, as item() does, or copies from the host
// with to(), waits until that queue is empty, and the GPU then idles.

#include <ATen/core/Tensor.h>

namespace locogym {

// As on_host.to(device), but the copy is only queued. `on_host` may be changed at once.
at::Tensor upload(const at::Tensor& on_host, at::Device device);

}  // namespace locogym
