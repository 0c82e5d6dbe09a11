// What LibTorch asks of any device: memory, streams, events and generators.

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <c10/core/CachingDeviceAllocator.h>

#include <atomic>
#include <chrono>
#include <cstring>

#include "tests/device/mock/ledger.hpp"

namespace mock {
namespace {

thread_local c10::DeviceIndex current_device = 0;
thread_local std::array<c10::StreamId, kDevices> current_streams{};

c10::DeviceIndex index_or_current(c10::DeviceIndex index) { return index < 0 ? current_device : index; }

c10::Stream stream_of(c10::DeviceIndex device, c10::StreamId id) {
  return c10::Stream(c10::Stream::UNSAFE, {kMock, index_or_current(device)}, id);
}

constexpr std::align_val_t kAlignment{64};

struct DeviceMemory final : c10::DeviceAllocator {
  c10::DataPtr allocate(size_t size) override {
    const c10::Device device(kMock, current_device);
    if (size == 0) return {nullptr, device};
    const auto give_back = [](void* block) { operator delete(block, kAlignment); };
    std::unique_ptr<void, decltype(give_back)> block(operator new(size, kAlignment));
    Ledger::get().admit(flipped(block.get()), static_cast<int64_t>(size), current_stream(device));
    std::memset(block.get(), 0xFF, size);  // NaN, so that reading it unset shows
    const auto release = [](void* address) {
      Ledger::get().release(address);
      operator delete(flipped(address), kAlignment);
    };
    void* address = flipped(block.release());
    return {address, address, release, device};
  }
  void copy_data(void* to, const void* from, size_t size) const override {
    std::memcpy(flipped(to), flipped(from), size);
  }

  bool initialized() override { return true; }
  void emptyCache(c10::MempoolId_t /*pool*/) override {}
  void recordStream(const c10::DataPtr& memory, c10::Stream stream) override {
    // As CUDA's does, it ignores memory that someone else has wrapped.
    if (memory.get() == memory.get_context()) Ledger::get().share(memory.get(), stream);
  }
  c10::CachingDeviceAllocator::DeviceStats getDeviceStats(c10::DeviceIndex device) override {
    const Ledger::Memory memory = Ledger::get().memory(device);
    c10::CachingDeviceAllocator::DeviceStats stats;
    stats.allocated_bytes[0].current = memory.in_use;
    stats.allocated_bytes[0].peak = memory.peak;
    stats.reserved_bytes = stats.allocated_bytes;
    return stats;
  }
  void resetAccumulatedStats(c10::DeviceIndex /*device*/) override {}
  void resetPeakStats(c10::DeviceIndex device) override { Ledger::get().reset_peak(device); }
  std::pair<size_t, size_t> getMemoryInfo(c10::DeviceIndex device) override {
    return {Ledger::capacity() - Ledger::get().memory(device).in_use, Ledger::capacity()};
  }
};

// The host's memory, from which a copy need not be waited for.
struct PinnedMemory final : c10::Allocator {
  static void release(void* block) {
    const std::scoped_lock lock(mutex);
    blocks.erase(block);
    operator delete(block, kAlignment);
  }
  c10::DataPtr allocate(size_t size) override {
    void* block = operator new(size, kAlignment);
    const std::scoped_lock lock(mutex);
    blocks.insert(block);
    return {block, block, release, c10::kCPU};
  }
  void copy_data(void* to, const void* from, size_t size) const override {
    default_copy_data(to, from, size);
  }

  static inline std::mutex mutex;
  static inline auto& blocks = *new std::set<const void*>();
};

struct Moment {
  Clock clock;
  std::chrono::steady_clock::time_point time;
};

struct Guard final : c10::impl::DeviceGuardImplInterface {
  [[nodiscard]] c10::DeviceType type() const override { return kMock; }
  [[nodiscard]] c10::DeviceIndex deviceCount() const noexcept override { return kDevices; }
  [[nodiscard]] c10::Device getDevice() const override { return {kMock, current_device}; }
  void setDevice(c10::Device device) const override { uncheckedSetDevice(device); }
  void uncheckedSetDevice(c10::Device device) const noexcept override {
    current_device = index_or_current(device.index());
  }
  [[nodiscard]] c10::Device exchangeDevice(c10::Device device) const override {
    return {kMock, std::exchange(current_device, index_or_current(device.index()))};
  }

  [[nodiscard]] c10::Stream getStream(c10::Device device) const override { return current_stream(device); }
  [[nodiscard]] c10::Stream getDefaultStream(c10::Device device) const override {
    return stream_of(device.index(), 0);
  }
  [[nodiscard]] c10::Stream getStreamFromGlobalPool(c10::Device device, bool /*urgent*/) const override {
    static std::array<std::atomic<c10::StreamId>, kDevices> handed_out{};
    return stream_of(device.index(), 1 + handed_out.at(index_or_current(device.index()))++ % kPooledStreams);
  }
  [[nodiscard]] c10::Stream exchangeStream(c10::Stream next) const override {
    return stream_of(next.device_index(), std::exchange(current_streams.at(next.device_index()), next.id()));
  }
  void synchronizeStream(const c10::Stream& stream) const override {
    Ledger::get().wait_on_host("synchronize", Ledger::get().clock_of(stream));
  }
  void synchronizeDevice(c10::DeviceIndex device) const override {
    const c10::Stream common = stream_of(device, 0);
    for (c10::StreamId id = 1; id <= kPooledStreams; ++id)
      Ledger::get().make_wait(common, Ledger::get().clock_of(stream_of(device, id)));
    synchronizeStream(common);
  }
  void recordDataPtrOnStream(const c10::DataPtr& memory, const c10::Stream& stream) const override {
    c10::getDeviceAllocator(kMock)->recordStream(memory, stream);
  }

  static const Moment& moment_of(void* event) { return *static_cast<Moment*>(event); }
  void record(void** event, const c10::Stream& stream, c10::DeviceIndex index,
              c10::EventFlag /*flag*/) const override {
    destroyEvent(*event, index);
    *event = new Moment{Ledger::get().clock_of(stream), std::chrono::steady_clock::now()};
  }
  void destroyEvent(void* event, c10::DeviceIndex /*index*/) const noexcept override {
    delete static_cast<Moment*>(event);
  }
  void block(void* event, const c10::Stream& stream) const override {
    if (event != nullptr) Ledger::get().make_wait(stream, moment_of(event).clock);
  }
  bool queryEvent(void* event) const override {
    return event == nullptr || Ledger::get().is_known_done(moment_of(event).clock);
  }
  void synchronizeEvent(void* event) const override {
    if (event != nullptr) Ledger::get().wait_on_host("synchronize", moment_of(event).clock);
  }
  double elapsedTime(void* start, void* end, c10::DeviceIndex /*index*/) const override {
    TORCH_CHECK(queryEvent(start) && queryEvent(end), "the host has not waited for the events that it times");
    return std::chrono::duration<double, std::milli>(moment_of(end).time - moment_of(start).time).count();
  }
};

struct Hooks final : at::PrivateUse1HooksInterface {
  [[nodiscard]] bool isBuilt() const override { return true; }
  [[nodiscard]] bool isAvailable() const override { return true; }
  [[nodiscard]] bool hasPrimaryContext(c10::DeviceIndex /*index*/) const override { return true; }
  [[nodiscard]] const at::Generator& getDefaultGenerator(c10::DeviceIndex index) const override {
    return default_generator(index);
  }
  [[nodiscard]] c10::Allocator* getPinnedMemoryAllocator() const override {
    static auto* const allocator = new PinnedMemory();
    return allocator;
  }
  bool isPinnedPtr(const void* data) const override {
    const std::scoped_lock lock(PinnedMemory::mutex);
    return PinnedMemory::blocks.contains(data);
  }
};

[[maybe_unused]] const bool kRegistered = [] {
  c10::register_privateuse1_backend("mock");
  c10::SetAllocator(kMock, device_allocator());
  c10::impl::registerDeviceGuard(kMock, new Guard);
  at::RegisterPrivateUse1HooksInterface(new Hooks);
  return true;
}();

}  // namespace

void* flipped(const void* address) {
  constexpr uintptr_t kForbidden = uintptr_t{1} << 55U;  // no process has such an address
  return reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(address) ^ kForbidden);
}

c10::Stream current_stream(c10::Device device) {
  return stream_of(device.index(), current_streams.at(index_or_current(device.index())));
}

c10::Allocator* device_allocator() {
  static auto* const allocator = new DeviceMemory();
  return allocator;
}

// Of the CPU's kind, since the host makes the draws.
const at::Generator& default_generator(c10::DeviceIndex device) {
  static const std::array generators{at::detail::createCPUGenerator(), at::detail::createCPUGenerator()};
  return generators.at(index_or_current(device));
}

}  // namespace mock
