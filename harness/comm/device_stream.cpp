#include "harness/comm/device_stream.hpp"

#include <c10/core/impl/VirtualGuardImpl.h>

#include <cmath>
#include <ctime>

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

Stopwatch::Moment Stopwatch::now() const {
  if (!stream_) return {.nanoseconds = ThreadClock::nanoseconds()};
  auto event = std::make_shared<c10::Event>(stream_->device_type(), c10::EventFlag::BACKEND_DEFAULT);
  event->record(*stream_);
  return {.event = std::move(event)};
}

void Stopwatch::lap() {
  const Moment end = now();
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

int64_t ThreadClock::nanoseconds() {
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return now.tv_sec * 1'000'000'000 + now.tv_nsec;
}

}  // namespace locogym
