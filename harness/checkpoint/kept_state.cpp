#include "harness/checkpoint/kept_state.hpp"

#include <fmt/format.h>

namespace locogym {

void refill(const at::Tensor& tensor, const at::Tensor& values, std::string_view name) {
  if (!values.defined() || tensor.sizes() != values.sizes() || tensor.dtype() != values.dtype()) {
    throw std::runtime_error(
        fmt::format("the checkpoint's {} has another shape or dtype than init_node gave it", name));
  }
  tensor.copy_(values);
}

KeptState keep_state(LocalNode& node, const std::function<std::optional<int64_t>(Ticket&)>& number_of) {
  const NodeState& state = node.saved_state();
  KeptState kept;
  for (const auto& [name, tensor] : state.tensors) kept.tensors[name] = {tensor, tensor.is_cpu()};
  kept.counters.insert(state.counters.begin(), state.counters.end());
  for (const auto& [name, work] : state.pending) {
    if (!work.pending()) continue;
    const WorkState& call = *work.state();
    if (const auto number = number_of(*call.ticket))
      kept.pending[name] = {*number, call.result_shape, call.device.is_cpu()};
  }
  return kept;
}

void restore_state(LocalNode& node, const KeptState& kept, at::Device device, const ReopenCall& reopen) {
  for (const auto& [name, tensor] : kept.tensors) {
    const at::Tensor values = tensor.values.to(tensor.on_host ? at::kCPU : device);
    refill(node.state(name, values), values, "state '" + name + "'");
  }
  for (const auto& [name, value] : kept.counters) node.counter(name) = value;
  for (auto& [name, work] : node.saved_state().pending) work = {};
  for (const auto& [name, work] : kept.pending) {
    const auto [ticket, operation] = reopen(work.call);
    node.pending(name) = Work(std::make_shared<WorkState>(
        WorkState{node.channel(), ticket, operation, work.result_shape, work.on_host ? at::kCPU : device}));
  }
}

}  // namespace locogym
