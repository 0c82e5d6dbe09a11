#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "harness/engine/dealing.hpp"
#include "harness/engine/run_config.hpp"

namespace locogym {

// Which training samples a node sees at a step. All samples are dealt into disjoint shards, one a node,
// and each node goes through its own in a new order every epoch. It keeps no state, and only
// sharding by classes needs a table.
class Sampler {
 public:
  // Every sample's class, or nothing for data without classes. Only sharding by classes asks.
  using Labels = std::function<std::vector<int64_t>()>;

  // Throws UsageError if the samples cannot be dealt as `config` asks. It says who gets which domain.
  Sampler(int64_t samples, const RunConfig& config, const Labels& labels = {},
          const std::vector<Domain>& domains = {});
  // For data that comes dealt: each node's samples follow those of the node before.
  Sampler(const std::vector<int64_t>& shard_sizes, const RunConfig& config);

  [[nodiscard]] std::vector<int64_t> indices(int node, int64_t step) const;
  [[nodiscard]] int64_t shard_size(int node) const;

 private:
  void deal_classes(const Sharding& sharding, const std::vector<int64_t>& labels);
  void deal_domains(const Sharding& sharding, const std::vector<Domain>& domains);
  [[nodiscard]] int64_t member(int node, int64_t place) const;

  Sharding::Kind kind_;
  int64_t samples_;
  int nodes_;
  int64_t batch_;
  int64_t seed_;
  uint64_t deal_;
  // At most one of these three has shards.
  std::vector<std::vector<int64_t>> listed_shards_;
  Shares domain_shares_;
  std::vector<int64_t> shard_starts_;   // of dealt data, and then its end
  std::vector<int64_t> domain_starts_;  // likewise
};

}  // namespace locogym
