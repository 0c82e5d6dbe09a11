#include "harness/comm/archive.hpp"

#include <ATen/ATen.h>

namespace locogym {
namespace {

[[noreturn]] void malformed_archive() { throw std::runtime_error("stored or received data is malformed"); }

}  // namespace

// By name, because LibTorch does not promise to keep the numbers.
void Packer::put(at::ScalarType dtype) { put(std::string_view(at::toString(dtype))); }

void Packer::put(const at::Tensor& tensor) {
  put(tensor.defined());
  if (!tensor.defined()) return;
  const at::Tensor plain = tensor.cpu().contiguous();
  (*this)(plain.scalar_type(), plain.sizes(),
          std::string_view(static_cast<const char*>(plain.const_data_ptr()), plain.nbytes()));
}

std::string_view Unpacker::take(uint64_t count) {
  if (count > rest_.size()) malformed_archive();
  return std::exchange(rest_, rest_.substr(count)).substr(0, count);
}

size_t Unpacker::length() {
  const auto count = next<uint64_t>();
  if (count > rest_.size()) malformed_archive();
  return count;
}

void Unpacker::get(at::ScalarType& dtype) {
  const auto name = next<std::string_view>();
  for (int number = 0; number < static_cast<int>(at::ScalarType::Undefined); ++number) {
    dtype = static_cast<at::ScalarType>(number);
    if (name == at::toString(dtype) && !at::isQIntType(dtype)) return;
  }
  malformed_archive();
}

void Unpacker::get(at::Tensor& tensor) {
  tensor.reset();
  if (!next<bool>()) return;
  const auto dtype = next<at::ScalarType>();
  const auto shape = next<std::vector<int64_t>>();
  const auto bytes = next<std::string_view>();
  uint64_t expected = at::elementSize(dtype);
  for (const int64_t size : shape) {
    if (size < 0 || __builtin_mul_overflow(expected, static_cast<uint64_t>(size), &expected))
      malformed_archive();
  }
  if (expected != bytes.size()) malformed_archive();
  tensor = at::empty(shape, dtype);
  std::ranges::copy(bytes, static_cast<char*>(tensor.data_ptr()));
}

}  // namespace locogym
