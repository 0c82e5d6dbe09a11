#include "harness/toolkit/int8_blocks.hpp"

#include <ATen/ATen.h>

namespace locogym::int8_blocks {
namespace {

// [rows, width], filled up with zeros.
at::Tensor in_rows(const at::Tensor& flat, int64_t width) {
  const int64_t rows = (flat.numel() + width - 1) / width;
  return at::constant_pad_nd(flat, {0, rows * width - flat.numel()}).view({rows, width});
}

}  // namespace

at::Tensor pack(const at::Tensor& values) {
  if (values.numel() == 0) return at::empty({0}, values.options().dtype(at::kByte));
  const at::Tensor blocks = in_rows(values, kValues);
  const at::Tensor scales = blocks.abs().amax(1, /*keepdim=*/true).div_(127);
  // A scale so small that it has lost digits could carry a multiple past the range.
  const at::Tensor multiples = blocks.div_(scales).round_().nan_to_num_(0).clamp_(-127, 127).to(at::kChar);
  return at::cat({scales.view(at::kByte), multiples.view(at::kByte)}, 1)
      .view({-1})
      .narrow(0, 0, bytes_for(values.numel()));
}

at::Tensor unpack(const at::Tensor& message) {
  if (message.numel() == 0) return at::empty({0}, message.options().dtype(at::kFloat));
  const at::Tensor blocks = in_rows(message, kBytes);
  const at::Tensor scales = blocks.view(at::kFloat).narrow(1, 0, 1);
  const at::Tensor values =
      blocks.view(at::kChar).narrow(1, kScaleBytes, kValues).to(at::kFloat).mul_(scales);
  return values.view({-1}).narrow(0, 0, message.numel() - blocks.size(0) * kScaleBytes);
}

}  // namespace locogym::int8_blocks
