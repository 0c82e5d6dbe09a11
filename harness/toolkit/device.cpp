#include "locogym/device.hpp"

#include <ATen/ATen.h>

namespace locogym {

namespace {

// CUDA has such memory. A device that a library adds need not, and its copies then wait.
bool has_pinned_memory() {
  try {
    return at::empty({1}, at::TensorOptions().pinned_memory(true)).defined();
  } catch (const c10::Error&) {
    return false;
  }
}

}  // namespace

at::Tensor upload(const at::Tensor& on_host, at::Device device) {
  if (!on_host.is_cpu() || device.is_cpu() || on_host.numel() == 0) return on_host.to(device);
  static const bool pins = device.is_cuda() || has_pinned_memory();
  if (!pins) return on_host.to(device);
  // LibTorch keeps pinned memory from reuse until the copy is done.
  const at::Tensor pinned = at::empty(on_host.sizes(), on_host.options().pinned_memory(true));
  return pinned.copy_(on_host).to(device, /*non_blocking=*/true);
}

}  // namespace locogym
