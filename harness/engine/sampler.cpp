#include "harness/engine/sampler.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <map>
#include <numeric>

#include "harness/base/messages.hpp"
#include "harness/base/text.hpp"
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

// The samples of each class, in a random order.
std::vector<std::vector<int64_t>> shuffled_classes(const std::vector<int64_t>& labels, uint64_t key) {
  std::map<int64_t, std::vector<int64_t>> by_label;
  for (int64_t place = 0; place < std::ssize(labels); ++place) {
    const int64_t sample = permuted(place, std::ssize(labels), key);
    by_label[labels[sample]].push_back(sample);
  }
  std::vector<std::vector<int64_t>> classes;
  classes.reserve(by_label.size());
  for (auto& [label, members] : by_label) classes.push_back(std::move(members));
  return classes;
}

// Cuts `samples` places into equal pieces, and gives each node `each` of them at random.
Shares random_pieces(int64_t samples, int nodes, int64_t each, uint64_t key) {
  const int64_t pieces = nodes * each;
  if (pieces > samples) {
    throw UsageError(
        fmt::format("sharding 'by-label': {} samples cannot be cut into {} shards for each of {} "
                    "nodes. Lower shards, or use fewer nodes.",
                    samples, each, nodes));
  }
  Shares shares(nodes);
  for (int64_t turn = 0; turn < pieces; ++turn) {
    const int64_t piece = permuted(turn, pieces, key);
    const int64_t first = samples * piece / pieces;
    shares[turn / each].push_back({0, first, samples * (piece + 1) / pieces - first});
  }
  return shares;
}

}  // namespace

Sampler::Sampler(int64_t samples, const RunConfig& config, const Labels& labels,
                 const std::vector<Domain>& domains)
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
  if (kind_ == Sharding::Kind::iid || kind_ == Sharding::Kind::contiguous) return;
  const bool mixes_domains = kind_ == Sharding::Kind::dirichlet && domains.size() > 1;
  if (mixes_domains || kind_ == Sharding::Kind::by_file || kind_ == Sharding::Kind::by_field) {
    deal_domains(config.sharding, domains);
  } else {
    deal_classes(config.sharding, labels ? labels() : std::vector<int64_t>());
  }
}

void Sampler::deal_classes(const Sharding& sharding, const std::vector<int64_t>& labels) {
  const bool is_dirichlet = kind_ == Sharding::Kind::dirichlet;
  if (std::ssize(labels) != samples_) {
    throw UsageError(fmt::format(
        "sharding '{}' skews the nodes' classes, and this data does not give one for each sample. {} Or use "
        "--sharding contiguous, which gives each node its own part of the data.",
        sharding.name(),
        is_dirichlet ? "Text needs several domains: several files, or dirichlet:field=NAME."
                     : "For text, try by-file or by-field."));
  }
  std::vector<std::vector<int64_t>> groups = shuffled_classes(labels, deal_);
  std::vector<int64_t> sizes(groups.size());
  std::ranges::transform(groups, sizes.begin(), [](const auto& members) { return std::ssize(members); });
  const Shares shares = is_dirichlet ? dirichlet_shares(sizes, nodes_, sharding.alpha, deal_, "classes")
                                     : random_pieces(samples_, nodes_, sharding.shards, Random::mix(deal_));
  for (size_t i = 1; !is_dirichlet && i < groups.size(); ++i)  // pieces are of all, sorted by label
    std::ranges::copy(groups[i], std::back_inserter(groups.front()));
  for (const std::vector<Share>& own : shares) {
    std::vector<int64_t>& shard = listed_shards_.emplace_back();
    for (const auto& [group, first, count] : own)
      std::copy_n(groups[group].begin() + first, count, std::back_inserter(shard));
  }
}

void Sampler::deal_domains(const Sharding& sharding, const std::vector<Domain>& domains) {
  if (domains.size() < 2) {
    throw UsageError(fmt::format(
        "sharding '{}' gives each node its own domains, and this data has {}. Give text in several files or "
        "with "
        "several values of a field, or try --data cmake-domains.",
        sharding.name(), domains.empty() ? "none" : fmt::format("only '{}'", domains.front().name)));
  }
  std::vector<int64_t> sizes(domains.size());
  std::ranges::transform(domains, sizes.begin(), &Domain::samples);
  domain_starts_.push_back(0);
  std::partial_sum(sizes.begin(), sizes.end(), std::back_inserter(domain_starts_));
  domain_shares_ = kind_ == Sharding::Kind::dirichlet
                       ? dirichlet_shares(sizes, nodes_, sharding.alpha, deal_, "domains")
                       : whole_domains(domains, nodes_);
  print_once(
      printable(fmt::format("sharding '{}': {}", sharding.name(), describe_shares(domain_shares_, domains))));
}

Sampler::Sampler(const std::vector<int64_t>& shard_sizes, const RunConfig& config)
    : Sampler(std::reduce(shard_sizes.begin(), shard_sizes.end()), config) {
  shard_starts_.push_back(0);
  std::partial_sum(shard_sizes.begin(), shard_sizes.end(), std::back_inserter(shard_starts_));
}

int64_t Sampler::shard_size(int node) const {
  if (!shard_starts_.empty()) return shard_starts_[node + 1] - shard_starts_[node];
  if (!listed_shards_.empty()) return std::ssize(listed_shards_[node]);
  if (!domain_shares_.empty()) return samples_in(domain_shares_[node]);
  return (samples_ - node + nodes_ - 1) / nodes_;
}

int64_t Sampler::member(int node, int64_t place) const {
  if (!shard_starts_.empty()) return shard_starts_[node] + place;
  if (!listed_shards_.empty()) return listed_shards_[node][place];
  if (!domain_shares_.empty()) {
    auto share = domain_shares_[node].begin();
    for (; place >= share->count; ++share) place -= share->count;
    const int64_t start = domain_starts_[share->group];
    return start +
           permuted(share->first + place, domain_starts_[share->group + 1] - start, deal_ + share->group);
  }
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
