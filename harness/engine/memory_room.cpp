#include "harness/engine/memory_room.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "harness/base/resources.hpp"
#include "harness/base/text.hpp"
#include "harness/comm/node_threads.hpp"

namespace locogym {
namespace {

// Beside its tensors: the used part of its stack, what LibTorch and OpenMP keep for a thread, and its
// objects.
constexpr double kBytesANode = 100e3;
// What it maps beyond that and its stack, and does not touch.
constexpr double kReservedANode = 200e3;
// For what is loaded and started later, such as the database's cache and threads that help.
constexpr double kReservedBytes = 100e6;
constexpr int64_t kLeastStackBytes = 512 << 10;

}  // namespace

MemoryRoom::MemoryRoom(int64_t nodes)
    : total_(static_cast<double>(memory_bytes())),
      overhead_(kBytesANode * static_cast<double>(nodes)),
      stack_bytes_(NodeThreads::usual_stack_bytes()) {
  const std::optional<int64_t> left = address_space_left();
  if (!left) return;
  stack_bytes_ = std::min<size_t>(stack_bytes_, std::max(kLeastStackBytes, *left / 8 / nodes));
  const auto space = static_cast<double>(*left);
  const double mapped = overhead_ +
                        static_cast<double>(nodes) * (kReservedANode + static_cast<double>(stack_bytes_)) +
                        kReservedBytes + space / 16;
  if (space - mapped >= bytes()) return;
  total_ = space;
  overhead_ = mapped;
  is_of_address_space_ = true;
}

std::string MemoryRoom::shortfall(double tensor_bytes, std::string_view remedy) const {
  const std::string needed = format_bytes(tensor_bytes + overhead_);
  if (!is_of_address_space_)
    return fmt::format("{}, and this machine has {}. {}", needed, format_bytes(total_), remedy);
  return fmt::format("{} of address space, and `ulimit -v` leaves {}. {} Or raise that limit.", needed,
                     format_bytes(total_), remedy);
}

}  // namespace locogym
