#pragma once

#include <ATen/core/Tensor.h>

#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "locogym/node.hpp"

namespace locogym {

// Turns a flat fp32 tensor into the bytes that cross the communicator, and back. A codec is built for
// one size of input, works on any device, and carries nothing from one message to the next.
class Codec {
 public:
  virtual ~Codec() = default;
  // A uint8 message. `random` is for stochastic rounding, so pass the node's private stream.
  [[nodiscard]] virtual at::Tensor encode(const at::Tensor& values, Random& random) const = 0;
  // values += scale × what the message stands for
  virtual void add_decoded(const at::Tensor& message, const at::Tensor& values, double scale) const = 0;
};

// Sets `values` to the mean of the messages, [count, bytes], added in order: the same bits on any node.
void decode_mean(const Codec& codec, const at::Tensor& messages, const at::Tensor& values);
// That as a fold, for Communicator::all_gather_fold. It refers to `codec`.
Fold mean_of_decoded(const Codec& codec);

// Carries what a codec drops over to the next message.
class ErrorFeedback {
 public:
  ErrorFeedback() = default;
  // The residual is the node's state `name`, laid out like `like`. It shrinks by `decay` each time.
  ErrorFeedback(Node& node, std::string_view name, const at::Tensor& like, double decay = 1);

  // e ← decay·e + values;  message = encode(e);  e ← e − decode(message)
  [[nodiscard]] at::Tensor encode(const Codec& codec, const at::Tensor& values, Random& random) const;
  [[nodiscard]] const at::Tensor& residual() const { return residual_; }

 private:
  at::Tensor residual_;
  double decay_ = 1;
};

// The element count of each parameter.
std::vector<int64_t> sizes_of(std::span<const Parameter> parameters);

// The tensors' bytes end to end, as one message.
at::Tensor join_bytes(const std::vector<at::Tensor>& parts);

// Takes a message apart again, in the order of join_bytes.
class MessageReader {
 public:
  explicit MessageReader(at::Tensor message) : rest_(std::move(message)) {}
  at::Tensor take(int64_t count, at::ScalarType dtype = at::kByte);
  [[nodiscard]] const at::Tensor& rest() const { return rest_; }

 private:
  at::Tensor rest_;
};

}  // namespace locogym
