#include "locogym/codecs/codec.hpp"

#include <ATen/ATen.h>

namespace locogym {

void decode_mean(const Codec& codec, const at::Tensor& messages, const at::Tensor& values) {
  values.zero_();
  for (const at::Tensor& message : messages.unbind()) codec.add_decoded(message, values, 1);
  values.div_(messages.size(0));
}

Fold mean_of_decoded(const Codec& codec) { return std::bind_front(decode_mean, std::cref(codec)); }

ErrorFeedback::ErrorFeedback(Node& node, std::string_view name, const at::Tensor& like, double decay)
    : residual_(node.state(name, at::zeros_like(like))), decay_(decay) {}

at::Tensor ErrorFeedback::encode(const Codec& codec, const at::Tensor& values, Random& random) const {
  at::Tensor residual = residual_;
  at::add_out(residual, values, residual, decay_);
  at::Tensor message = codec.encode(residual, random);
  codec.add_decoded(message, residual, -1);
  return message;
}

std::vector<int64_t> sizes_of(std::span<const Parameter> parameters) {
  std::vector<int64_t> sizes;
  for (const Parameter& parameter : parameters) sizes.push_back(parameter.value.numel());
  return sizes;
}

at::Tensor join_bytes(const std::vector<at::Tensor>& parts) {
  std::vector<at::Tensor> bytes;
  for (const at::Tensor& part : parts) {
    if (part.numel() > 0) bytes.push_back(part.contiguous().as_strided({part.numel()}, {1}).view(at::kByte));
  }
  if (bytes.empty())
    return at::empty({0}, at::dtype(at::kByte).device(parts.empty() ? at::kCPU : parts.front().device()));
  return at::cat(bytes);
}

at::Tensor MessageReader::take(int64_t count, at::ScalarType dtype) {
  if (count == 0) return at::empty({0}, rest_.options().dtype(dtype));
  const auto width = static_cast<int64_t>(at::elementSize(dtype));
  const at::Tensor bytes = rest_.narrow(0, 0, count * width);
  rest_ = rest_.slice(0, count * width);
  return (bytes.storage_offset() % width == 0 ? bytes : bytes.clone()).view(dtype);
}

}  // namespace locogym
