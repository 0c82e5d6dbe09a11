#include "harness/host/region.hpp"

#include <ATen/ATen.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "harness/base/child_process.hpp"

namespace locogym {
namespace {

// In the order of their enumerations.
constexpr std::array<std::string_view, 5> kTensorKindNames{"parameter", "row_sparse", "frozen", "buffer",
                                                           "counter"};
constexpr std::array<std::string_view, 4> kRoleNames{"embedding", "hidden", "head", "vector"};

template <class Enumeration>
Enumeration enumerator_named(std::span<const std::string_view> names, const Json& name) {
  return static_cast<Enumeration>(std::ranges::find(names, name.get<std::string>()) - names.begin());
}

Descriptor sealed_memory(int64_t bytes) {
  Descriptor file(
      checked_call(memfd_create("locogym", MFD_CLOEXEC | MFD_ALLOW_SEALING), "make shared memory"));
  checked_call(ftruncate(file.number(), bytes), "size shared memory");
  checked_call(fcntl(file.number(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL),
               "seal shared memory");
  return file;
}

}  // namespace

Region::Region(const Layout& layout, Descriptor file) : file_(std::move(file)) {
  constexpr int64_t kAlignment = 64;  // as LibTorch's own tensors have, so that kernels round alike
  struct Part {
    at::Tensor* tensor;
    at::ScalarType dtype;
    int64_t bytes;
    int64_t offset = 0;
  };
  std::array parts{Part{&parameters, at::kFloat, 4 * layout.trained_elements()},
                   Part{&gradients, at::kFloat, 4 * layout.trained_elements()},
                   Part{&buffers, at::kFloat, 4 * layout.elements(TensorKind::buffer)},
                   Part{&counters, at::kLong, 8 * layout.elements(TensorKind::counter)}};
  int64_t size = 0;
  for (Part& part : parts)
    part.offset = std::exchange(size, size + (part.bytes / kAlignment + 1) * kAlignment);
  if (file_.number() < 0) file_ = sealed_memory(size);
  void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file_.number(), 0);
  checked_call(memory == MAP_FAILED ? -1 : 0, "map shared memory");
  whole_ = at::from_blob(memory, {size}, [size](void* start) { munmap(start, size); }, at::kByte);
  for (const Part& part : parts) {
    // A storage of its own, which keeps the mapping alive.
    *part.tensor = at::from_blob(
        static_cast<char*>(memory) + part.offset,
        {part.bytes / static_cast<int64_t>(at::elementSize(part.dtype))}, [whole = whole_](void*) {},
        part.dtype);
  }
}

Json describe_tensors(const Layout& layout) {
  Json tensors = Json::array();
  for (const Layout::Entry& entry : layout.entries()) {
    const TensorSpec& spec = entry.spec;
    if (spec.kind == TensorKind::frozen) continue;
    tensors.push_back({{"name", spec.name},
                       {"aliases", spec.aliases},
                       {"shape", spec.shape},
                       {"kind", kTensorKindNames[static_cast<size_t>(spec.kind)]},
                       {"role", kRoleNames[static_cast<size_t>(spec.role)]},
                       {"block", spec.block},
                       {"offset", entry.offset}});
  }
  return tensors;
}

Json Region::describe(const Layout& layout) const {
  Json tensors = describe_tensors(layout);
  for (Json& tensor : tensors) {
    const auto offset_in = [&](const at::Tensor& flat) {
      return static_cast<const char*>(flat.storage().data()) -
             static_cast<const char*>(whole_.const_data_ptr()) +
             tensor["offset"].get<int64_t>() * flat.element_size();
    };
    const bool is_trained = tensor["kind"] != "buffer" && tensor["kind"] != "counter";
    const at::Tensor& home = is_trained ? parameters : tensor["kind"] == "buffer" ? buffers : counters;
    tensor.update(
        {{"value", offset_in(home)}, {"gradient", is_trained ? Json(offset_in(gradients)) : Json()}});
  }
  return tensors;
}

Layout Region::layout_from(const Json& description) {
  std::vector<TensorSpec> specs;
  for (const Json& tensor : description) {
    specs.push_back({.name = tensor.at("name"),
                     .shape = tensor.at("shape"),
                     .kind = enumerator_named<TensorKind>(kTensorKindNames, tensor.at("kind")),
                     .role = enumerator_named<Role>(kRoleNames, tensor.at("role")),
                     .block = tensor.at("block"),
                     .aliases = tensor.at("aliases")});
  }
  return Layout(specs);
}

void Region::copy_from(const Weights& weights) const {
  parameters.copy_(weights.parameters);
  buffers.copy_(weights.buffers);
  counters.copy_(weights.counters);
}

void Region::copy_from(const Replica& replica) const {
  copy_from(replica.weights());
  gradients.copy_(replica.gradients());
}

void Region::copy_to(const Replica& replica) const {
  replica.weights().parameters.copy_(parameters);
  replica.weights().buffers.copy_(buffers);
  replica.weights().counters.copy_(counters);
  replica.gradients().copy_(gradients);
}

}  // namespace locogym
