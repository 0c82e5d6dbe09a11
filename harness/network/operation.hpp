#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace locogym {

// Stored traces hold these numbers: only append.
enum class Operation : uint8_t {
  all_reduce,
  reduce_scatter,
  all_gather,
  all_gather_unequal,
  broadcast,
  reduce,
  gather,
  scatter,
  all_to_all,
  send,
  recv,
  barrier,
};

inline constexpr std::array<std::string_view, 12> kOperationNames{
    "all_reduce", "reduce_scatter", "all_gather", "all_gather_unequal",
    "broadcast",  "reduce",         "gather",     "scatter",
    "all_to_all", "send",           "recv",       "barrier"};

constexpr std::string_view name_of(Operation operation) {
  return kOperationNames[static_cast<size_t>(operation)];
}

}  // namespace locogym
