#pragma once

#include <cstdint>
#include <vector>

namespace locogym {

// Which training samples a node sees at a step. The seed deals all samples into disjoint shards, one a
// node, and each node goes through its own in a new order every epoch. It keeps no state and no
// table, whatever the data's size.
class Sampler {
 public:
  // Throws UsageError if there are fewer samples than nodes.
  Sampler(int64_t samples, int nodes, int64_t batch, int64_t seed);

  [[nodiscard]] std::vector<int64_t> indices(int node, int64_t step) const;

 private:
  int64_t samples_;
  int nodes_;
  int64_t batch_;
  int64_t seed_;
};

// `wanted` indices spread evenly over `available`, or all of them if there are no more than that.
std::vector<int64_t> evenly_spaced(int64_t available, int64_t wanted);

}  // namespace locogym
