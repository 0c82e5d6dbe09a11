#include "harness/network/transfer.hpp"

#include <utility>

namespace locogym {
namespace {

struct Flux {
  double sent = 0;
  double received = 0;

  [[nodiscard]] Flux reversed() const { return {received, sent}; }
};

// The root deals its tensor out in pieces, and each of the others passes its piece on.
Flux of_broadcast(const Call& call) {
  const double n = call.group_size;
  const auto size = static_cast<double>(call.bytes);
  return call.rank == call.peer ? Flux{size, 0} : Flux{(n - 2) / (n - 1) * size, size};
}

Flux of_scatter(const Call& call) {
  const auto size = static_cast<double>(call.bytes);
  return call.rank == call.peer ? Flux{(call.group_size - 1) * size, 0} : Flux{0, size};
}

double gathered_piece(const Call& call) {
  const int64_t length = call.operation == Operation::all_gather_unequal ? kLengthBytes : 0;
  return static_cast<double>(call.bytes) + static_cast<double>(length);
}

// Sender by sender, which reads each one's sizes in order.
void load_all_to_all(std::span<const Call> calls, std::vector<Transfer::Load>& loads) {
  for (const Call& call : calls) {
    double sent = 0;
    for (int to = 0; to < call.group_size; ++to) {
      const auto size = static_cast<double>(to == call.rank ? 0 : call.piece_bytes[to]);
      sent += size;
      loads[to].received += size;
    }
    loads[call.rank].sent = sent;
  }
}

// `all_pieces` is the sum of gathered_piece over the members.
Flux flux_of(const Call& call, double all_pieces) {
  const double n = call.group_size;
  const double others_parts = (n - 1) / n * static_cast<double>(call.bytes);
  switch (call.operation) {
    case Operation::all_reduce:
      return {2 * others_parts, 2 * others_parts};
    case Operation::reduce_scatter:
      return {others_parts, others_parts};
    case Operation::all_gather:
    case Operation::all_gather_unequal:
      return {(n - 1) * gathered_piece(call), all_pieces - gathered_piece(call)};
    case Operation::broadcast:
      return of_broadcast(call);
    case Operation::reduce:
      return of_broadcast(call).reversed();
    case Operation::scatter:
      return of_scatter(call);
    case Operation::gather:
      return of_scatter(call).reversed();
    default:
      return {};
  }
}

int hops_of(const Call& call) {
  const bool is_rooted = call.operation == Operation::broadcast || call.operation == Operation::reduce;
  return call.operation == Operation::all_reduce || (is_rooted && call.group_size > 2) ? 2 : 1;
}

}  // namespace

Transfer message_transfer(const Network& network, int from, int to, int64_t bytes) {
  const double bandwidth =
      network.between(network.site(from).region, network.site(to).region).bytes_per_second;
  const auto size = static_cast<double>(bytes);
  const Link path = network.path(from, to);
  return {{{from, bandwidth, size, 0}, {to, bandwidth, 0, size}}, path.bytes_per_second, path.latency};
}

GroupLinks::GroupLinks(const Network& network, std::span<const int> members)
    : worst_(network.among(members)) {
  const std::map<int, Link> by_region = network.worst_by_region(members);
  for (const int member : members)
    empty_loads_.push_back({member, by_region.at(network.site(member).region).bytes_per_second});
}

Transfer GroupLinks::transfer(std::span<const Call> calls) const {
  Transfer transfer{empty_loads_, worst_.bytes_per_second, hops_of(calls.front()) * worst_.latency};
  if (calls.front().operation == Operation::all_to_all) {
    load_all_to_all(calls, transfer.loads);
    return transfer;
  }
  double all_pieces = 0;
  for (const Call& call : calls) all_pieces += gathered_piece(call);
  for (const Call& call : calls) {
    const Flux flux = flux_of(call, all_pieces);
    transfer.loads[call.rank].sent = flux.sent;
    transfer.loads[call.rank].received = flux.received;
  }
  return transfer;
}

}  // namespace locogym
