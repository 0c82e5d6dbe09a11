#pragma once

#include <ATen/core/Tensor.h>

#include "locogym/communicator.hpp"
#include "locogym/options.hpp"

namespace locogym {

// The option `wire`: the type in which dense fp32 values travel. bf16 and fp16 take 2 bytes a value. int8
// takes 1, and 4 for the scale of each 256. All round to the nearest, and a reduction rounds its partial sums
// too.
class Wire {
 public:
  Wire() = default;  // fp32
  explicit Wire(Options& options);
  // For a strategy with the option `codec`. If it `has_codec`, that sends no dense values, and only fp32
  // passes.
  static Wire beside_codec(Options& options, bool has_codec);

  [[nodiscard]] bool is_exact() const { return type_ == at::kFloat; }

  // A message of flat `values`, whose last `exact` stay fp32. For fp32 it is `values` itself.
  [[nodiscard]] at::Tensor pack(const at::Tensor& values, int64_t exact = 0) const;
  [[nodiscard]] at::Tensor unpack(const at::Tensor& message, int64_t exact = 0) const;
  // Room for such a message, to receive it.
  [[nodiscard]] at::Tensor message_like(const at::Tensor& values, int64_t exact = 0) const;
  // The reductions of messages without exact values.
  [[nodiscard]] Reduce sum() const { return type_ == at::kByte ? Reduce::int8_sum : Reduce::sum; }
  [[nodiscard]] Reduce mean() const { return type_ == at::kByte ? Reduce::int8_mean : Reduce::mean; }

  // The communicator's calls, in place on contiguous values of any shape.
  void all_reduce(const Communicator& comm, const at::Tensor& values, Reduce reduce) const;
  void average(const Communicator& comm, const at::Tensor& values) const { all_reduce(comm, values, mean()); }
  void recv(const Communicator& comm, const at::Tensor& values, int source, int tag) const;
  // Unpack what it gives.
  [[nodiscard]] Work start_average(const Communicator& comm, const at::Tensor& values) const {
    return comm.start_all_reduce(pack(values), mean());
  }
  // For weights, whose steps may be smaller than the type's: each member keeps what rounding took from its
  // own.
  void average_keeping_error(const Communicator& comm, const at::Tensor& values) const;

 private:
  at::ScalarType type_ = at::kFloat;  // of a message
};

}  // namespace locogym
