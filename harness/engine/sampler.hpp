#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "harness/engine/run_config.hpp"

namespace locogym {

// Which training samples a node sees at a step. All samples are dealt into disjoint shards, one a node,
// and each node goes through its own in a new order every epoch. It keeps no state, and only
// Dirichlet sharding needs a table.
class Sampler {
 public:
  // Every sample's class, or nothing for data without classes. Only Dirichlet sharding asks.
  using Labels = std::function<std::vector<int64_t>()>;

  // Throws UsageError if the samples cannot be dealt as `config` asks.
  Sampler(int64_t samples, const RunConfig& config, const Labels& labels = {});
  // For data that comes dealt: each node's samples follow those of the node before.
  Sampler(const std::vector<int64_t>& shard_sizes, const RunConfig& config);

  [[nodiscard]] std::vector<int64_t> indices(int node, int64_t step) const;
  [[nodiscard]] int64_t shard_size(int node) const;

 private:
  [[nodiscard]] int64_t member(int node, int64_t place) const;

  Sharding::Kind kind_;
  int64_t samples_;
  int nodes_;
  int64_t batch_;
  int64_t seed_;
  uint64_t deal_;
  std::vector<std::vector<int64_t>> skewed_shards_;
  std::vector<int64_t> shard_starts_;  // of dealt data, and then its end
};

}  // namespace locogym
