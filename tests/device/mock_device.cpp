// Two pretend GPUs, "mock:0" and "mock:1", for machines that have none. Tests preload this library.
//
// Their memory is the host's, but it is as strict as a GPU's: its addresses fault if the host reads
// them, and an operation that mixes devices throws. MOCK_DEVICE_BYTES limits the memory. Work is done at
// once, so a missing wait between streams does not show.

#include <ATen/ATen.h>
#include <ATen/CPUGeneratorImpl.h>
#include <ATen/EmptyTensor.h>
#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <ATen/native/CPUFallback.h>
#include <ATen/ops/_reshape_alias_native.h>
#include <ATen/ops/as_strided_native.h>
#include <ATen/ops/unfold_native.h>
#include <ATen/ops/view_native.h>
#include <torch/library.h>

#include <atomic>
#include <chrono>
#include <cstring>

namespace {

constexpr auto kMock = c10::DeviceType::PrivateUse1;
constexpr uintptr_t kForbidden = uintptr_t{1} << 55U;  // no process has such an address

void* flipped(const void* address) {
  return reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(address) ^ kForbidden);
}

thread_local c10::DeviceIndex current_device = 0;
thread_local std::array<c10::StreamId, 2> current_streams{};
std::atomic<int64_t> bytes_in_use = 0;

struct MockAllocator final : c10::Allocator {
  c10::DataPtr allocate(size_t size) override {
    static const char* const limit = std::getenv("MOCK_DEVICE_BYTES");
    TORCH_CHECK_WITH(OutOfMemoryError, limit == nullptr || bytes_in_use + size <= std::stoull(limit),
                     "the mock device is full");
    auto* block = new std::vector<char>(size + 1, '\xFF');  // NaN, so that reading it unset shows
    bytes_in_use += std::ssize(*block);
    const auto release = [](void* context) {
      bytes_in_use -= std::ssize(*static_cast<std::vector<char>*>(context));
      delete static_cast<std::vector<char>*>(context);
    };
    return {flipped(block->data()), block, release, {kMock, current_device}};
  }
  void copy_data(void* to, const void* from, size_t size) const override {
    std::memcpy(flipped(to), flipped(from), size);
  }
} allocator;

// An event holds the time at which it was recorded.
struct MockGuard final : c10::impl::DeviceGuardImplInterface {
  [[nodiscard]] c10::DeviceType type() const override { return kMock; }
  [[nodiscard]] c10::DeviceIndex deviceCount() const noexcept override { return 2; }
  [[nodiscard]] c10::Device getDevice() const override { return {kMock, current_device}; }
  void setDevice(c10::Device device) const override { uncheckedSetDevice(device); }
  void uncheckedSetDevice(c10::Device device) const noexcept override { current_device = device.index(); }
  [[nodiscard]] c10::Device exchangeDevice(c10::Device device) const override {
    return {kMock, std::exchange(current_device, device.index())};
  }

  static c10::Stream stream(c10::Device device, c10::StreamId id) {
    return c10::Stream(c10::Stream::UNSAFE, device, id);
  }
  [[nodiscard]] c10::Stream getStream(c10::Device device) const override {
    return stream(device, current_streams.at(device.index()));
  }
  [[nodiscard]] c10::Stream getDefaultStream(c10::Device device) const override { return stream(device, 0); }
  [[nodiscard]] c10::Stream getStreamFromGlobalPool(c10::Device device, bool /*urgent*/) const override {
    static std::atomic<c10::StreamId> last = 0;
    return stream(device, ++last);
  }
  [[nodiscard]] c10::Stream exchangeStream(c10::Stream next) const override {
    return stream(next.device(), std::exchange(current_streams.at(next.device_index()), next.id()));
  }
  void synchronizeStream(const c10::Stream& /*stream*/) const override {}

  void record(void** event, const c10::Stream& /*stream*/, c10::DeviceIndex /*index*/,
              c10::EventFlag /*flag*/) const override {
    *event = reinterpret_cast<void*>(
        std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count());
  }
  void block(void* /*event*/, const c10::Stream& /*stream*/) const override {}
  bool queryEvent(void* /*event*/) const override { return true; }
  double elapsedTime(void* start, void* end, c10::DeviceIndex /*index*/) const override {
    return static_cast<double>(reinterpret_cast<intptr_t>(end) - reinterpret_cast<intptr_t>(start)) / 1e6;
  }
};

struct MockHooks final : at::PrivateUse1HooksInterface {
  [[nodiscard]] bool isBuilt() const override { return true; }
  [[nodiscard]] bool isAvailable() const override { return true; }
  [[nodiscard]] bool hasPrimaryContext(c10::DeviceIndex /*index*/) const override { return true; }
  // Its draws are made on the host, so this one is only seeded and saved.
  [[nodiscard]] const at::Generator& getDefaultGenerator(c10::DeviceIndex /*index*/) const override {
    static const at::Generator generator = at::detail::createCPUGenerator();
    return generator;
  }
};

[[maybe_unused]] const bool kRegistered = [] {
  c10::register_privateuse1_backend("mock");
  c10::SetAllocator(kMock, &allocator);
  c10::impl::registerDeviceGuard(kMock, new MockGuard);
  at::RegisterPrivateUse1HooksInterface(new MockHooks);
  return true;
}();

at::Tensor on_host(const at::Tensor& tensor) {
  if (tensor.is_cpu()) return tensor;
  if (tensor.numel() == 0) return at::empty(tensor.sizes(), tensor.dtype());
  return at::from_blob(flipped(tensor.const_data_ptr()), tensor.sizes(), tensor.strides(), tensor.dtype());
}

at::Tensor mock_empty(at::IntArrayRef size, std::optional<at::ScalarType> dtype,
                      std::optional<at::Layout> /*layout*/, std::optional<at::Device> device,
                      std::optional<bool> /*pinned*/, std::optional<at::MemoryFormat> format) {
  const c10::OptionalDeviceGuard guard(device);
  return at::detail::empty_generic(size, &allocator, c10::DispatchKeySet(c10::DispatchKey::PrivateUse1),
                                   dtype.value_or(at::kFloat), format);
}

at::Tensor mock_empty_strided(at::IntArrayRef size, at::IntArrayRef stride,
                              std::optional<at::ScalarType> dtype, std::optional<at::Layout> /*layout*/,
                              std::optional<at::Device> device, std::optional<bool> /*pinned*/) {
  const c10::OptionalDeviceGuard guard(device);
  return at::detail::empty_strided_generic(size, stride, &allocator,
                                           c10::DispatchKeySet(c10::DispatchKey::PrivateUse1),
                                           dtype.value_or(at::kFloat));
}

at::Tensor mock_copy(const at::Tensor& from, const at::Tensor& to, bool /*non_blocking*/) {
  on_host(to).copy_(on_host(from));
  return to;
}

// Only ever asked of an output, so the old values need not survive.
// NOLINTBEGIN(bugprone-return-const-ref-from-parameter): the operator's signature
const at::Tensor& mock_resize(const at::Tensor& tensor, at::IntArrayRef size,
                              std::optional<at::MemoryFormat> /*format*/) {
  if (tensor.sizes() == size) return tensor;
  c10::TensorImpl& impl = *tensor.unsafeGetTensorImpl();
  if (c10::multiply_integers(size) > tensor.numel()) {
    impl.set_storage_keep_dtype(at::empty(size, tensor.options()).storage());
    impl.set_storage_offset(0);
  }
  impl.set_sizes_contiguous(size);
  return tensor;
}
// NOLINTEND(bugprone-return-const-ref-from-parameter)

at::Tensor mock_copy_and_resize(const at::Tensor& from, const at::Tensor& to) {
  return mock_copy(from, mock_resize(to, from.sizes(), {}), false);
}

at::Tensor& mock_set_storage(at::Tensor& tensor, at::Storage storage, int64_t offset, at::IntArrayRef size,
                             at::IntArrayRef stride) {
  tensor.unsafeGetTensorImpl()->set_storage_keep_dtype(std::move(storage));
  tensor.unsafeGetTensorImpl()->set_sizes_and_strides(size, stride, offset);
  return tensor;
}

// As on a GPU, a scalar on the CPU may join in, unless it is the one written to.
void check_devices_then_run_on_host(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  std::optional<at::Device> device;
  const auto& arguments = op.schema().arguments();
  for (size_t i = 0; i < arguments.size(); ++i) {
    const auto check = [&](const at::Tensor& tensor) {
      const bool written = arguments[i].alias_info() != nullptr && arguments[i].alias_info()->isWrite();
      if (!tensor.defined() || (tensor.is_cpu() && tensor.dim() == 0 && !written)) return;
      TORCH_CHECK(!tensor.is_cpu() && device.value_or(tensor.device()) == tensor.device(), op.schema().name(),
                  " got '", arguments[i].name(), "' on ", tensor.device(),
                  " among tensors on another device");
      device = tensor.device();
    };
    const c10::IValue& value = torch::jit::peek(*stack, i, arguments.size());
    if (value.isTensor()) check(value.toTensor());
    if (!value.isList()) continue;
    for (const c10::IValue& item : value.toListRef()) {
      if (item.isTensor()) check(item.toTensor());
    }
  }
  const c10::OptionalDeviceGuard guard(device);
  at::native::cpu_fallback(op, stack, /*error_on_views=*/true);
}

}  // namespace

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  library.impl("empty.memory_format", mock_empty);
  library.impl("empty_strided", mock_empty_strided);
  library.impl("_copy_from", mock_copy);
  library.impl("_copy_from_and_resize", mock_copy_and_resize);
  library.impl("resize_", mock_resize);
  library.impl("set_.source_Storage_storage_offset", mock_set_storage);
  library.impl("as_strided", at::native::as_strided_tensorimpl);
  library.impl("view", at::native::view);
  library.impl("unfold", at::native::unfold);
  library.impl("_reshape_alias", at::native::_reshape_alias);
}

TORCH_LIBRARY_IMPL(_, PrivateUse1, library) {
  library.fallback(torch::CppFunction::makeFromBoxedFunction<check_devices_then_run_on_host>());
}
