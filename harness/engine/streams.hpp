#pragma once

#include <cstdint>
#include <optional>

#include "locogym/random.hpp"

namespace locogym {

// Every random stream of a run. A stream depends on nothing but its key, which is why cores, ranks,
// evaluation and resuming change no bit. Renumbering these changes every result.
enum class Stream : uint8_t {
  weights,
  shards,
  batches,
  dropout,
  strategy_private,
  strategy_shared,
  speed,
  jitter,
  churn
};

template <class... Parts>
Random random_stream(int64_t seed, Stream stream, Parts... parts) {
  return Random(
      {static_cast<uint64_t>(seed), static_cast<uint64_t>(stream), static_cast<uint64_t>(parts)...});
}

// A strategy's streams at a step, or without one in init_node.
inline Random private_stream(int64_t seed, int node, std::optional<int64_t> step) {
  return step ? random_stream(seed, Stream::strategy_private, node, *step)
              : random_stream(seed, Stream::strategy_private, node);
}
inline Random shared_stream(int64_t seed, std::optional<int64_t> step) {
  return step ? random_stream(seed, Stream::strategy_shared, *step)
              : random_stream(seed, Stream::strategy_shared);
}

}  // namespace locogym
