#include "harness/network/accounting.hpp"

#include <numeric>

namespace locogym {
namespace {

// An even share of `total`; the lowest places take the remainder.
int64_t share_of(int64_t total, int64_t places, int64_t place) {
  return total / places + (place < total % places ? 1 : 0);
}

// The root deals its tensor out in pieces, and each of the others passes its piece on to the rest.
int64_t sent_in_broadcast(const Call& call) {
  const int64_t others = call.group_size - 1;
  if (others == 0) return 0;
  if (call.rank == call.peer) return call.bytes;
  return (others - 1) * share_of(call.bytes, others, call.rank < call.peer ? call.rank : call.rank - 1);
}

}  // namespace

int64_t bytes_sent(const Call& call) {
  const int64_t others = call.group_size - 1;
  const bool is_peer = call.rank == call.peer;
  switch (call.operation) {
    case Operation::all_reduce:
      return share_of(2 * others * call.bytes, call.group_size, call.rank);
    case Operation::reduce_scatter:
      return share_of(others * call.bytes, call.group_size, call.rank);
    case Operation::all_gather:
      return others * call.bytes;
    case Operation::all_gather_unequal:
      return others * (call.bytes + kLengthBytes);
    case Operation::broadcast:
      return sent_in_broadcast(call);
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

}  // namespace locogym
