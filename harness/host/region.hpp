#pragma once

#include <memory>

#include "harness/base/process.hpp"
#include "harness/engine/replica.hpp"
#include "harness/host/message.hpp"

namespace locogym {

// Each tensor that is not frozen: its name, shape, kind and role, and its offset in its flat buffer.
Json describe_tensors(const Layout& layout);

// A copy of one replica in memory that a child process shares. Its size is sealed, so the child cannot
// make the harness fault. Frozen weights are not in it.
class Region {
 public:
  // Makes the memory, or maps what the harness made.
  explicit Region(const Layout& layout, Descriptor file = Descriptor());

  [[nodiscard]] int descriptor() const { return file_.number(); }
  // For the child: describe_tensors, with the byte offsets of each one's value and gradient.
  [[nodiscard]] Json describe(const Layout& layout) const;
  static Layout layout_from(const Json& description);

  // The replica may be on any device.
  void copy_from(const Weights& weights) const;
  void copy_from(const Replica& replica) const;
  void copy_to(const Replica& replica) const;

  // Flat, as in Weights.
  at::Tensor parameters, gradients, buffers, counters;

 private:
  Descriptor file_;
  at::Tensor whole_;
};

}  // namespace locogym
