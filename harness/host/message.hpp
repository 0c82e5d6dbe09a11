#pragma once

// What the harness and a child process say to each other. On the wire a message is the length of its head
// (uint32), the head (a JSON object), and the raw bytes of the flat tensors that the head lists under
// "tensors" as [dtype, elements]. python/locogym/host/link.py speaks the same.

#include <ATen/core/Tensor.h>

#include <functional>
#include <stdexcept>
#include <string>
#include <vector>

#include "harness/base/json.hpp"

namespace locogym {

// A child's descriptors.
inline constexpr int kChildSocket = 3;
inline constexpr int kChildRegion = 4;

class MalformedMessage : public std::runtime_error {
 public:
  explicit MalformedMessage(const std::string& problem)
      : std::runtime_error("its process sent a malformed message: " + problem) {}
};

// The accessors throw MalformedMessage, since a child may send anything.
struct Message {
  Json head;
  std::vector<at::Tensor> tensors{};

  [[nodiscard]] std::string text(const char* key) const;
  [[nodiscard]] int64_t integer(const char* key, int64_t least = 0, int64_t most = INT64_MAX) const;
  // Empty if the key is missing.
  [[nodiscard]] std::vector<int64_t> integers(const char* key, int64_t most = INT64_MAX) const;
  [[nodiscard]] std::vector<std::string> texts(const char* key) const;
  // The only tensor, as bytes.
  [[nodiscard]] std::string bytes() const;
};

// Each moves exactly that many bytes, or throws.
using ByteWriter = std::function<void(const char*, size_t)>;
using ByteReader = std::function<void(char*, size_t)>;

void write_message(const Message& message, const ByteWriter& write);
Message read_message(const ByteReader& read, int64_t most_bytes = INT64_MAX);

at::Tensor tensor_of_bytes(std::string_view bytes);

// PyTorch's names, such as "float32".
std::string dtype_name(at::ScalarType dtype);
at::ScalarType dtype_named(const std::string& name);

}  // namespace locogym
