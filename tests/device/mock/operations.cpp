// The pretend device's operations: each is checked and entered in the ledger, and then run by the CPU.

#include <ATen/ATen.h>
#include <ATen/EmptyTensor.h>
#include <ATen/autocast_mode.h>
#include <ATen/native/CPUFallback.h>
#include <ATen/native/transformers/attention.h>
#include <ATen/ops/_reshape_alias_native.h>
#include <ATen/ops/as_strided_native.h>
#include <ATen/ops/unfold_native.h>
#include <ATen/ops/view_native.h>
#include <torch/library.h>

#include "tests/device/mock/ledger.hpp"

namespace mock {
namespace {

// The copies that bring an operation to the host and back are no work of the device's.
thread_local bool is_on_host = false;

class OnHost {
 public:
  OnHost() : before_(std::exchange(is_on_host, true)) {}
  OnHost(const OnHost&) = delete;
  OnHost& operator=(const OnHost&) = delete;
  ~OnHost() { is_on_host = before_; }

 private:
  bool before_;
};

at::Tensor host_view(const at::Tensor& tensor) {
  if (!tensor.defined() || tensor.is_cpu()) return tensor;
  if (tensor.numel() == 0) return at::empty(tensor.sizes(), tensor.dtype());
  return at::from_blob(flipped(tensor.const_data_ptr()), tensor.sizes(), tensor.strides(), tensor.dtype());
}

at::Tensor mock_empty(at::IntArrayRef size, std::optional<at::ScalarType> dtype,
                      std::optional<at::Layout> /*layout*/, std::optional<at::Device> device,
                      std::optional<bool> /*pinned*/, std::optional<at::MemoryFormat> format) {
  const c10::OptionalDeviceGuard guard(device);
  return at::detail::empty_generic(size, device_allocator(),
                                   c10::DispatchKeySet(c10::DispatchKey::PrivateUse1),
                                   dtype.value_or(at::kFloat), format);
}

at::Tensor mock_empty_strided(at::IntArrayRef size, at::IntArrayRef stride,
                              std::optional<at::ScalarType> dtype, std::optional<at::Layout> /*layout*/,
                              std::optional<at::Device> device, std::optional<bool> /*pinned*/) {
  const c10::OptionalDeviceGuard guard(device);
  return at::detail::empty_strided_generic(size, stride, device_allocator(),
                                           c10::DispatchKeySet(c10::DispatchKey::PrivateUse1),
                                           dtype.value_or(at::kFloat));
}

// As CUDA does it: on the source's stream, between the two devices' current streams; and the host waits for
// a copy of its own memory unless that is pinned and it asks not to.
void enter_copy(const at::Tensor& from, const at::Tensor& to, bool non_blocking) {
  Ledger& ledger = Ledger::get();
  const c10::Stream stream = current_stream(from.is_cpu() ? to.device() : from.device());
  const c10::Stream receiving = to.is_cpu() ? stream : current_stream(to.device());
  ledger.make_wait(stream, ledger.clock_of(receiving));
  ledger.launch("copy", stream, {{from}, {to, true}}, 1);
  ledger.make_wait(receiving, ledger.clock_of(stream));
  if (to.is_cpu()) ledger.wait_on_host("download", ledger.clock_of(stream));
  if (from.is_cpu() && !(non_blocking && from.is_pinned()))
    ledger.wait_on_host("upload", ledger.clock_of(stream));
}

at::Tensor mock_copy(const at::Tensor& from, const at::Tensor& to, bool non_blocking) {
  if (!is_on_host && to.numel() > 0) enter_copy(from, to, non_blocking);
  host_view(to).copy_(host_view(from));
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

void collect(const c10::IValue& value, bool writes, std::vector<Use>& uses) {
  if (value.isTensor() && value.toTensor().defined()) uses.push_back({value.toTensor(), writes});
  if (!value.isList()) return;
  for (const c10::IValue& item : value.toListRef()) collect(item, writes, uses);
}

bool is_written(const c10::Argument& argument) {
  return argument.alias_info() != nullptr && argument.alias_info()->isWrite();
}

// As on a GPU, a scalar on the CPU may join in, unless it is the one written to.
at::Device common_device(const std::string& name, const std::vector<Use>& uses) {
  std::optional<at::Device> device;
  for (const auto& [tensor, writes] : uses) {
    if (tensor.is_cpu() && tensor.dim() == 0 && !writes) continue;
    TORCH_CHECK(!tensor.is_cpu() && device.value_or(tensor.device()) == tensor.device(), name,
                " got a tensor on ", tensor.device(), " among tensors on another device");
    device = tensor.device();
  }
  return device.value_or(at::Device(kMock));
}

// Those whose result, or its shape, CUDA's host must read.
bool makes_host_wait(const c10::FunctionSchema& schema, c10::ArrayRef<c10::IValue> arguments) {
  static const std::set<std::string> names{"aten::_local_scalar_dense",
                                           "aten::equal",
                                           "aten::nonzero",
                                           "aten::_unique",
                                           "aten::_unique2",
                                           "aten::unique_dim",
                                           "aten::bincount",
                                           "aten::unique_consecutive",
                                           "aten::masked_select",
                                           "aten::_linalg_eigh",
                                           "aten::_linalg_svd"};
  if (schema.name() == "aten::repeat_interleave") return arguments[1].isNone();
  if (schema.name() == "aten::segment_reduce")
    return !arguments[*schema.argumentIndexWithName("unsafe")].toBool();
  return names.contains(schema.name());
}

// CUDA takes a list of tensors in one go only if none has gaps.
int64_t launches(const std::string& name, c10::ArrayRef<c10::IValue> arguments,
                 const std::vector<Use>& uses) {
  const auto is_dense = [](const Use& use) { return use.tensor.is_contiguous(); };
  if (!name.starts_with("aten::_foreach_") || std::ranges::all_of(uses, is_dense)) return 1;
  return static_cast<int64_t>(arguments[0].toListRef().size());
}

// `run` finds the arguments on the stack, and leaves the results there.
void enter_and_run(const c10::OperatorHandle& op, torch::jit::Stack* stack,
                   const std::function<void()>& run) {
  const c10::FunctionSchema& schema = op.schema();
  const auto arguments = torch::jit::last(*stack, schema.arguments().size());
  std::vector<Use> uses;
  for (size_t i = 0; i < arguments.size(); ++i)
    collect(arguments[i], is_written(schema.arguments()[i]), uses);
  const at::Device device = common_device(schema.name(), uses);
  const c10::DeviceGuard guard(device);
  const c10::Stream stream = current_stream(device);
  Ledger& ledger = Ledger::get();
  ledger.launch(schema.name(), stream, uses, launches(schema.name(), arguments, uses));
  if (makes_host_wait(schema, arguments)) ledger.wait_on_host(schema.name(), ledger.clock_of(stream));
  if (const auto place = schema.argumentIndexWithName("generator"); place && arguments[*place].isNone())
    torch::jit::peek(*stack, *place, arguments.size()) = default_generator(device.index());
  {
    const OnHost on_host;
    run();
  }
  std::vector<Use> results;
  for (const c10::IValue& value : torch::jit::last(*stack, schema.returns().size()))
    collect(value, true, results);
  ledger.note_results(stream, results);
}

void run_on_copies(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  enter_and_run(op, stack, [&] { at::native::cpu_fallback(op, stack, /*error_on_views=*/true); });
}

// For an operation that the CPU knows by another name, or that writes where its schema does not say so.
void run_in_place_as(const c10::OperatorHandle& on_cpu, const c10::OperatorHandle& op,
                     torch::jit::Stack* stack) {
  const at::Device device = torch::jit::peek(*stack, 0, op.schema().arguments().size()).toTensor().device();
  const auto convert_last = [&](size_t count, const auto& convert) {
    for (size_t i = 0; i < count; ++i) {
      c10::IValue& value = torch::jit::peek(*stack, i, count);
      if (value.isTensor() && value.toTensor().defined()) value = convert(value.toTensor());
    }
  };
  enter_and_run(op, stack, [&] {
    const torch::jit::Stack owners = *stack;
    convert_last(op.schema().arguments().size(), host_view);
    if (on_cpu.schema().name() == "aten::convolution_backward") {  // which also takes the bias's shape
      const int64_t channels = torch::jit::peek(*stack, 0, op.schema().arguments().size()).toTensor().size(1);
      stack->insert(stack->end() - std::ssize(op.schema().arguments()) + 3, std::vector{channels});
    }
    on_cpu.callBoxed(stack);
    convert_last(op.schema().returns().size(), [&](const at::Tensor& result) { return result.to(device); });
  });
}

void batch_norm_on_host(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  run_in_place_as(op, op, stack);
}

void convolve_on_host(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  if (at::globalContext().allowTF32CuDNN(at::Float32Op::CONV)) Ledger::get().count("tf32_convolutions");
  const std::string& name = op.schema().name();
  const std::string plain = name.substr(0, name.rfind("_overrideable"));
  run_in_place_as(c10::Dispatcher::singleton().findSchemaOrThrow(plain.c_str(), ""), op, stack);
}

std::tuple<at::Tensor, at::Tensor> mock_dropout(const at::Tensor& input, double share,
                                                std::optional<bool> train) {
  const double chance = train.value_or(true) ? 1 - share : 1;
  const at::Tensor kept = at::empty_like(input, at::kBool).bernoulli_(chance);
  return {input * kept * (chance > 0 ? 1 / chance : 0), kept};
}

// CUDA's fused kernels need heads of a multiple of 8 features. The CPU's, which stand in, have no dropout.
int64_t choose_attention(const at::Tensor& query, const at::Tensor& /*key*/, const at::Tensor& /*value*/,
                         const std::optional<at::Tensor>& mask, double dropout, bool /*is_causal*/,
                         std::optional<double> /*scale*/, bool /*enable_gqa*/) {
  const bool fits = query.dim() == 4 && query.size(3) % 8 == 0 && query.stride(3) == 1 && !mask;
  if (fits && dropout > 0) Ledger::get().count("fused_attention_with_dropout");
  return static_cast<int64_t>(fits && dropout == 0 ? at::SDPBackend::flash_attention : at::SDPBackend::math);
}

}  // namespace

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  using torch::CppFunction;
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
  library.impl("native_dropout", mock_dropout);
  library.impl("native_batch_norm", CppFunction::makeFromBoxedFunction<batch_norm_on_host>());
  for (const char* name : {"convolution_overrideable", "convolution_backward_overrideable"})
    library.impl(name, CppFunction::makeFromBoxedFunction<convolve_on_host>());
  // CUDA has kernels for these, where LibTorch would take them apart for a device that it does not know.
  for (const char* name :
       {"native_layer_norm", "_foreach_add.List", "_foreach_add_.List", "_foreach_copy_", "_foreach_zero_"})
    library.impl(name, CppFunction::makeFromBoxedFunction<run_on_copies>());
  at::native::_fused_sdp_choice_stub.set_privateuse1_dispatch_ptr(choose_attention);
}

TORCH_LIBRARY_IMPL(_, PrivateUse1, library) {
  library.fallback(torch::CppFunction::makeFromBoxedFunction<run_on_copies>());
}

// CUDA's rules, for the operations that the tests' models use.
TORCH_LIBRARY_IMPL(aten, AutocastPrivateUse1, m) {
  using namespace at;  // NOLINT(google-build-using-namespace): as the macros need
  KERNEL_PRIVATEUSEONE(linear, lower_precision_fp)
  KERNEL_PRIVATEUSEONE(matmul, lower_precision_fp)
  KERNEL_PRIVATEUSEONE(mm, lower_precision_fp)
  KERNEL_PRIVATEUSEONE(addmm, lower_precision_fp)
  KERNEL_PRIVATEUSEONE(bmm, lower_precision_fp)
  KERNEL_PRIVATEUSEONE(baddbmm, lower_precision_fp)
  KERNEL_PRIVATEUSEONE(conv2d, lower_precision_fp)
  KERNEL_PRIVATEUSEONE(scaled_dot_product_attention, lower_precision_fp)
  KERNEL_PRIVATEUSEONE(layer_norm, fp32)
  KERNEL_PRIVATEUSEONE(nll_loss, fp32)
  KERNEL_PRIVATEUSEONE(mse_loss, fp32)
  KERNEL_PRIVATEUSEONE(softmax, int, fp32_set_opt_dtype)
  KERNEL_PRIVATEUSEONE(log_softmax, int, fp32_set_opt_dtype)
  KERNEL_PRIVATEUSEONE(addcmul, promote)
}

TORCH_LIBRARY_IMPL(_, AutocastPrivateUse1, library) {
  library.fallback(torch::CppFunction::makeFallthrough());
}

}  // namespace mock
