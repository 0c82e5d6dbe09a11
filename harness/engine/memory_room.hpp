#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace locogym {

// What this process has for its nodes' tensors on the CPU, beside their threads: of the machine's memory, or
// of the address space that `ulimit -v` leaves now, whichever is less.
class MemoryRoom {
 public:
  explicit MemoryRoom(int64_t nodes);

  [[nodiscard]] double bytes() const { return total_ - overhead_; }
  // Of each node's thread: the usual size, unless the address space is short.
  [[nodiscard]] size_t stack_bytes() const { return stack_bytes_; }

  // Ends a refusal of tensors of that many bytes, as in "9.0 GB, and this machine has 4.0 GB. " + remedy.
  [[nodiscard]] std::string shortfall(double tensor_bytes, std::string_view remedy) const;

 private:
  double total_;
  double overhead_;
  size_t stack_bytes_;
  bool is_of_address_space_ = false;
};

}  // namespace locogym
