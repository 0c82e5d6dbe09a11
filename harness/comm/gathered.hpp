#pragma once

#include <mutex>
#include <unordered_map>
#include <vector>

#include "harness/comm/device_stream.hpp"
#include "harness/toolkit/channel.hpp"

namespace locogym {

// What an all-gather brought, once for all its members in this process.
struct Gathered {
  struct Folded {
    at::Tensor result;
    Stopwatch::Lap lap;  // that the fold took
  };

  explicit Gathered(std::vector<at::Tensor> by_rank) : pieces(std::move(by_rank)) {}

  const std::vector<at::Tensor> pieces;
  std::mutex mutex;  // held through a fold
  std::unordered_map<at::Device, Folded> folded;
};

// A tensor for each piece, however the reply holds them.
inline std::vector<at::Tensor> pieces_of(const Reply& reply) {
  return reply.gathered ? reply.gathered->pieces : cut_into_pieces(reply.pieces, reply.starts);
}

}  // namespace locogym
