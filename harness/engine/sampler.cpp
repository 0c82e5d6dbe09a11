#include "harness/engine/sampler.hpp"

#include <fmt/format.h>

#include <bit>

#include "harness/engine/streams.hpp"
#include "locogym/error.hpp"

namespace locogym {
namespace {

// Element `index` of the permutation of [0, size) that `key` picks: a Feistel network over the next
// power of four, applied until it lands in range.
int64_t permuted(int64_t index, int64_t size, uint64_t key) {
  const unsigned half_bits = (std::bit_width(static_cast<uint64_t>(size)) + 1U) / 2;
  const uint64_t mask = (uint64_t{1} << half_bits) - 1;
  auto value = static_cast<uint64_t>(index);
  do {
    for (uint64_t round = 0; round < 8; ++round) {
      const uint64_t low = value & mask;
      value =
          low << half_bits | (((value >> half_bits) ^ Random::mix(Random::mix(key + round) ^ low)) & mask);
    }
  } while (value >= static_cast<uint64_t>(size));
  return static_cast<int64_t>(value);
}

}  // namespace

Sampler::Sampler(int64_t samples, int nodes, int64_t batch, int64_t seed)
    : samples_(samples), nodes_(nodes), batch_(batch), seed_(seed) {
  if (samples < nodes) {
    throw UsageError(
        fmt::format("the data gives {} training samples, too few for {} nodes to have their own. "
                    "Use more data, fewer nodes or a shorter context.",
                    samples, nodes));
  }
}

std::vector<int64_t> Sampler::indices(int node, int64_t step) const {
  const int64_t shard_size = (samples_ - node + nodes_ - 1) / nodes_;
  const uint64_t deal = random_stream(seed_, Stream::shards).bits();
  std::vector<int64_t> chosen;
  for (int64_t position = step * batch_; position < (step + 1) * batch_; ++position) {
    const uint64_t order = random_stream(seed_, Stream::batches, node, position / shard_size).bits();
    chosen.push_back(
        permuted(permuted(position % shard_size, shard_size, order) * nodes_ + node, samples_, deal));
  }
  return chosen;
}

std::vector<int64_t> evenly_spaced(int64_t available, int64_t wanted) {
  std::vector<int64_t> indices(std::min(available, wanted));
  const int64_t count = std::ssize(indices);
  for (int64_t i = 0; i < count; ++i) indices[i] = i * (available / count) + i * (available % count) / count;
  return indices;
}

}  // namespace locogym
