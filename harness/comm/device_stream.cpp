#include "harness/comm/device_stream.hpp"

#include <ATen/ATen.h>
#include <c10/core/impl/VirtualGuardImpl.h>

#include <cmath>
#include <map>

namespace locogym {

DeviceStream::DeviceStream(at::Device device) : device_(device) {
  if (device.is_cpu()) return;
  const c10::impl::VirtualGuardImpl backend(device.type());
  own_ = backend.getStreamFromGlobalPool(device);
  common_ = backend.getDefaultStream(device);
}

void DeviceStream::order(const c10::Stream& first, const c10::Stream& then,
                         std::span<const at::Tensor> tensors) const {
  c10::Event reached(device_.type());
  reached.record(first);
  reached.block(then);
  // Else the allocator could reuse their memory for the first stream while the second still reads it.
  for (const at::Tensor& tensor : tensors) {
    if (tensor.device() != device_) continue;
    c10::impl::VirtualGuardImpl(device_.type()).recordDataPtrOnStream(tensor.storage().data_ptr(), then);
  }
}

void DeviceStream::hand_over(std::span<const at::Tensor> tensors) const {
  if (own_) order(*own_, *common_, tensors);
}

void DeviceStream::take_over(std::span<at::Tensor> tensors) const {
  if (!own_) return;
  {
    const c10::StreamGuard on_common(*common_);
    for (at::Tensor& tensor : tensors) {
      if (!tensor.is_cpu()) tensor = tensor.to(device_);
    }
  }
  order(*common_, *own_, tensors);
}

void DeviceStream::synchronise() const {
  if (!own_) return;
  own_->synchronize();
  common_->synchronize();
}

void bring_to_host(std::span<at::Tensor* const> scalars) {
  std::map<std::pair<c10::DeviceIndex, at::ScalarType>, std::vector<at::Tensor*>> kinds;
  for (at::Tensor* scalar : scalars) {
    if (scalar->defined() && !scalar->is_cpu())
      kinds[{scalar->device().index(), scalar->scalar_type()}].push_back(scalar);
  }
  if (kinds.empty()) return;
  const at::Device first = kinds.begin()->second.front()->device();
  std::vector<at::Tensor> parts;
  for (const auto& [kind, members] : kinds) {
    std::vector<at::Tensor> values;
    for (const at::Tensor* scalar : members) values.push_back(*scalar);
    parts.push_back(at::stack(values).to(at::kDouble).to(first));
  }
  const at::Tensor on_host = at::cat(parts).cpu();
  int64_t next = 0;
  for (const auto& [kind, members] : kinds) {
    for (at::Tensor* scalar : members) *scalar = on_host[next++];
  }
}

Stopwatch::Moment Stopwatch::mark(const std::optional<c10::Stream>& stream) {
  if (!stream) return {.nanoseconds = ThreadClock::nanoseconds()};
  auto event = std::make_shared<c10::Event>(stream->device_type(), c10::EventFlag::BACKEND_DEFAULT);
  event->record(*stream);
  return {.event = std::move(event)};
}

void Stopwatch::lap() {
  const Moment end = mark(stream_);
  laps_.emplace_back(std::exchange(lap_start_, end), end);
}

std::vector<int64_t> Stopwatch::take_laps() {
  std::vector<int64_t> lengths;
  for (const auto& [start, end] : std::exchange(laps_, {})) {
    lengths.push_back(stream_ ? std::llround(start.event->elapsedTime(*end.event) * 1e6)
                              : end.nanoseconds - start.nanoseconds);
  }
  return lengths;
}

}  // namespace locogym
