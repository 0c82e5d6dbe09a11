#include "harness/engine/sampler.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <numeric>
#include <random>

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

// Running totals of a draw from the symmetric Dirichlet distribution; the last is 1.
std::vector<double> dirichlet_totals(int parts, double alpha, std::mt19937_64& engine) {
  // Gamma(α) is Gamma(α + 1) · U^(1/α). In logarithms, a tiny α cannot make every part 0.
  std::gamma_distribution<double> gamma(alpha + 1);
  std::exponential_distribution<double> minus_log_uniform;
  std::vector<double> totals(parts);
  for (double& part : totals) {
    part = std::log(gamma(engine));
    part -= minus_log_uniform(engine) / alpha;
  }
  const double largest = std::ranges::max(totals);
  double sum = 0;
  for (double& part : totals) part = sum += std::exp(part - largest);
  for (double& total : totals) total /= sum;
  return totals;
}

// Splits each class over the nodes in shares drawn from Dirichlet(α), until no node is nearly empty.
std::vector<std::vector<int64_t>> deal_by_label(const std::vector<int64_t>& labels, int nodes, double alpha,
                                                uint64_t key) {
  constexpr size_t kLeastShard = 10;
  constexpr int kDraws = 200;
  std::map<int64_t, std::vector<int64_t>> classes;
  for (int64_t place = 0; place < std::ssize(labels); ++place) {
    const int64_t sample = permuted(place, std::ssize(labels), key);
    classes[labels[sample]].push_back(sample);
  }
  std::mt19937_64 engine(key);
  for (int draw = 0; draw < kDraws; ++draw) {
    std::vector<std::vector<int64_t>> shards(nodes);
    for (const auto& [label, members] : classes) {
      const std::vector<double> totals = dirichlet_totals(nodes, alpha, engine);
      auto next = members.begin();
      for (int node = 0; node < nodes; ++node) {
        const auto end = members.begin() + std::llround(totals[node] * static_cast<double>(members.size()));
        shards[node].insert(shards[node].end(), next, end);
        next = end;
      }
    }
    if (std::ranges::all_of(shards, [](const auto& shard) { return shard.size() >= kLeastShard; }))
      return shards;
  }
  throw UsageError(fmt::format(
      "sharding 'dirichlet': with alpha={}, {} draws all left one of the {} nodes fewer than {} of the {} "
      "samples in {} classes. Raise alpha, or use fewer nodes.",
      alpha, kDraws, nodes, kLeastShard, labels.size(), classes.size()));
}

}  // namespace

Sampler::Sampler(int64_t samples, const RunConfig& config, const Labels& labels)
    : kind_(config.sharding.kind),
      samples_(samples),
      nodes_(config.nodes),
      batch_(config.batch),
      seed_(config.seed),
      deal_(random_stream(seed_, Stream::shards).bits()) {
  if (samples < nodes_) {
    throw UsageError(
        fmt::format("the data gives {} training samples, too few for {} nodes to have their own. "
                    "Use more data, fewer nodes or a shorter context.",
                    samples, nodes_));
  }
  if (kind_ != Sharding::Kind::dirichlet) return;
  const std::vector<int64_t> classes = labels ? labels() : std::vector<int64_t>();
  if (std::ssize(classes) != samples) {
    throw UsageError(
        "sharding 'dirichlet' skews the nodes' classes, and this data does not give one for each sample. "
        "Use --sharding contiguous, which gives each node its own part of the data.");
  }
  skewed_shards_ = deal_by_label(classes, nodes_, config.sharding.alpha, deal_);
}

Sampler::Sampler(const std::vector<int64_t>& shard_sizes, const RunConfig& config)
    : Sampler(std::reduce(shard_sizes.begin(), shard_sizes.end()), config) {
  shard_starts_.push_back(0);
  std::partial_sum(shard_sizes.begin(), shard_sizes.end(), std::back_inserter(shard_starts_));
}

int64_t Sampler::shard_size(int node) const {
  if (!shard_starts_.empty()) return shard_starts_[node + 1] - shard_starts_[node];
  if (kind_ == Sharding::Kind::dirichlet) return std::ssize(skewed_shards_[node]);
  return (samples_ - node + nodes_ - 1) / nodes_;
}

int64_t Sampler::member(int node, int64_t place) const {
  if (!shard_starts_.empty()) return shard_starts_[node] + place;
  if (kind_ == Sharding::Kind::dirichlet) return skewed_shards_[node][place];
  if (kind_ == Sharding::Kind::iid) return permuted(place * nodes_ + node, samples_, deal_);
  return node * (samples_ / nodes_) + std::min<int64_t>(node, samples_ % nodes_) + place;
}

std::vector<int64_t> Sampler::indices(int node, int64_t step) const {
  const int64_t size = shard_size(node);
  std::vector<int64_t> chosen;
  for (int64_t position = step * batch_; position < (step + 1) * batch_; ++position) {
    const uint64_t order = random_stream(seed_, Stream::batches, node, position / size).bits();
    chosen.push_back(member(node, permuted(position % size, size, order)));
  }
  return chosen;
}

}  // namespace locogym
