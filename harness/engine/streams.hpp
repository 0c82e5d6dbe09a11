#pragma once

#include <cstdint>

#include "locogym/random.hpp"

namespace locogym {

// Every random stream of a run. A stream depends on nothing but its key, which is why cores, ranks,
// evaluation and resuming change no bit. Renumbering these changes every result.
enum class Stream : uint8_t { weights, shards, batches, dropout, strategy_private, strategy_shared };

template <class... Parts>
Random random_stream(int64_t seed, Stream stream, Parts... parts) {
  return Random(
      {static_cast<uint64_t>(seed), static_cast<uint64_t>(stream), static_cast<uint64_t>(parts)...});
}

}  // namespace locogym
