#include "harness/engine/dealing.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "locogym/error.hpp"

namespace locogym {
namespace {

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

}  // namespace

int64_t samples_in(const std::vector<Share>& shares) {
  int64_t samples = 0;
  for (const Share& share : shares) samples += share.count;
  return samples;
}

Shares dirichlet_shares(const std::vector<int64_t>& sizes, int nodes, double alpha, uint64_t key,
                        std::string_view what) {
  constexpr int64_t kLeastShard = 10;
  constexpr int kDraws = 200;
  std::mt19937_64 engine(key);
  for (int draw = 0; draw < kDraws; ++draw) {
    Shares shares(nodes);
    for (size_t group = 0; group < sizes.size(); ++group) {
      const std::vector<double> totals = dirichlet_totals(nodes, alpha, engine);
      int64_t first = 0;
      for (int node = 0; node < nodes; ++node) {
        const int64_t end = std::llround(totals[node] * static_cast<double>(sizes[group]));
        if (end > first) shares[node].push_back({group, first, end - first});
        first = end;
      }
    }
    if (std::ranges::all_of(shares, [](const auto& own) { return samples_in(own) >= kLeastShard; }))
      return shares;
  }
  throw UsageError(fmt::format(
      "sharding 'dirichlet': with alpha={}, {} draws all left one of the {} nodes fewer than {} of the {} "
      "samples in {} {}. Raise alpha, or use fewer nodes.",
      alpha, kDraws, nodes, kLeastShard, std::reduce(sizes.begin(), sizes.end()), sizes.size(), what));
}

Shares whole_domains(const std::vector<Domain>& domains, int nodes) {
  Shares shares(nodes);
  const int64_t count = std::ssize(domains);
  for (int64_t domain = 0; domain < count; ++domain) {
    const int64_t holders = count >= nodes ? 1 : (nodes - domain + count - 1) / count;
    const auto& [name, samples] = domains[domain];
    if (samples < holders) {
      throw UsageError(
          fmt::format("the domain '{}' gives {} training samples, too few for its {} nodes. Use "
                      "fewer nodes or a shorter context.",
                      name, samples, holders));
    }
    for (int64_t i = 0; i < holders; ++i) {
      const int64_t first = samples * i / holders;
      shares[(domain + i * count) % nodes].push_back(
          {static_cast<size_t>(domain), first, samples * (i + 1) / holders - first});
    }
  }
  return shares;
}

std::string describe_shares(const Shares& shares, const std::vector<Domain>& domains) {
  constexpr size_t kMostNodes = 8;
  constexpr size_t kMostNames = 3;
  std::vector<std::string> nodes;
  for (size_t node = 0; node < std::min(shares.size(), kMostNodes); ++node) {
    std::vector<Share> own = shares[node];
    std::ranges::stable_sort(own, std::greater(), &Share::count);
    std::vector<std::string> names;
    for (size_t i = 0; i < std::min(own.size(), kMostNames); ++i) {
      const auto& [name, samples] = domains[own[i].group];
      const double percent = 100 * static_cast<double>(own[i].count) / static_cast<double>(samples);
      names.push_back(own[i].count == samples ? fmt::format("'{}'", name)
                                              : fmt::format("{:.0f}% of '{}'", percent, name));
    }
    nodes.push_back(
        fmt::format("node {} has {}{}", node, fmt::join(names, ", "),
                    own.size() > kMostNames ? fmt::format(" and {} more", own.size() - kMostNames) : ""));
  }
  return fmt::format("{}{}", fmt::join(nodes, "; "), shares.size() > kMostNodes ? "; and so on" : "");
}

}  // namespace locogym
