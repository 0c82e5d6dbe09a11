#include "locogym/wire.hpp"

#include <ATen/ATen.h>

#include <algorithm>

#include "harness/toolkit/int8_blocks.hpp"

namespace locogym {

Wire::Wire(Options& options) {
  const std::string name = options.choice("wire", "fp32", {"fp32", "bf16", "fp16", "int8"},
                                          "the type in which dense values travel");
  if (name == "bf16") type_ = at::kBFloat16;
  if (name == "fp16") type_ = at::kHalf;
  if (name == "int8") type_ = at::kByte;
}

Wire Wire::beside_codec(Options& options, bool has_codec) {
  const bool serves_another_part = std::ranges::count(options.declared(), "wire", &OptionInfo::key) > 0;
  const Wire wire(options);
  if (has_codec && !wire.is_exact() && !serves_another_part)
    options.refuse("wire", "has no effect beside a codec; set codec=none, or leave it out");
  return wire;
}

at::Tensor Wire::pack(const at::Tensor& values, int64_t exact) const {
  if (is_exact()) return values;
  const at::Tensor rounded = values.narrow(0, 0, values.numel() - exact);
  at::Tensor message = type_ == at::kByte ? int8_blocks::pack(rounded) : rounded.to(type_);
  return exact == 0 ? message : at::cat({message, values.slice(0, -exact).view(type_)});
}

at::Tensor Wire::unpack(const at::Tensor& message, int64_t exact) const {
  if (is_exact()) return message;
  const int64_t end = message.numel() - exact * static_cast<int64_t>(sizeof(float)) / message.element_size();
  const at::Tensor rounded = message.narrow(0, 0, end);
  at::Tensor values = type_ == at::kByte ? int8_blocks::unpack(rounded) : rounded.to(at::kFloat);
  return exact == 0 ? values : at::cat({values, message.slice(0, end).clone().view(at::kFloat)});
}

at::Tensor Wire::message_like(const at::Tensor& values, int64_t exact) const {
  const int64_t rounded = values.numel() - exact;
  const auto for_exact = exact * static_cast<int64_t>(sizeof(float) / at::elementSize(type_));
  return at::empty({(type_ == at::kByte ? int8_blocks::bytes_for(rounded) : rounded) + for_exact},
                   values.options().dtype(type_));
}

void Wire::all_reduce(const Communicator& comm, const at::Tensor& values, Reduce reduce) const {
  const at::Tensor flat = values.view({-1});
  const at::Tensor message = pack(flat);
  comm.all_reduce(message, reduce);
  if (!is_exact()) flat.copy_(unpack(message));
}

void Wire::recv(const Communicator& comm, const at::Tensor& values, int source, int tag) const {
  const at::Tensor message = is_exact() ? values : message_like(values);
  comm.recv(message, source, tag);
  if (!is_exact()) values.view({-1}).copy_(unpack(message));
}

void Wire::average_keeping_error(const Communicator& comm, const at::Tensor& values) const {
  if (is_exact()) return average(comm, values);
  const at::Tensor flat = values.view({-1});
  const at::Tensor message = pack(flat);
  flat.sub_(unpack(message));
  comm.all_reduce(message, mean());
  flat.add_(unpack(message));
}

}  // namespace locogym
