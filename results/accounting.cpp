#include "results/accounting.hpp"

#include <numeric>

namespace locogym::results {
namespace {

// An even share of `total`; the lowest ranks take the remainder.
int64_t share_of(int64_t total, const Call& call) {
  return total / call.group_size + (call.rank < total % call.group_size ? 1 : 0);
}

}  // namespace

int64_t bytes_sent(const Call& call) {
  const int64_t others = call.group_size - 1;
  const bool is_peer = call.rank == call.peer;
  switch (call.operation) {
    case Operation::all_reduce:
      return share_of(2 * others * call.bytes, call);
    case Operation::reduce_scatter:
      return share_of(others * call.bytes, call);
    case Operation::all_gather:
      return others * call.bytes;
    case Operation::all_gather_unequal:
      return others * (call.bytes + kLengthBytes);
    case Operation::broadcast:
    case Operation::scatter:
      return is_peer ? others * call.bytes : 0;
    case Operation::reduce:
    case Operation::gather:
    case Operation::send:
      return is_peer ? 0 : call.bytes;
    case Operation::all_to_all:
      return std::reduce(call.piece_bytes.begin(), call.piece_bytes.end()) - call.piece_bytes.at(call.rank);
    case Operation::recv:
    case Operation::barrier:
      break;
  }
  return 0;
}

}  // namespace locogym::results
