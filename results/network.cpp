#include "results/network.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "results/errors.hpp"

namespace locogym::results {
namespace {

Link link_of_regions(const Network& network, int a, int b) {
  const auto found = network.region_links.find(std::minmax(a, b));
  return found == network.region_links.end() ? network.link : found->second;
}

Link uplink_of(const Site& site) { return {site.uplink.value_or(INFINITY), 0}; }

}  // namespace

Link Link::worst_with(const Link& other) const {
  return {std::min(bytes_per_second, other.bytes_per_second), std::max(latency, other.latency)};
}

Site Network::site(int node) const {
  const auto found = sites.find(node);
  return found == sites.end() ? Site{} : found->second;
}

Link Network::path(int from, int to) const {
  const Site source = site(from);
  return link_of_regions(*this, source.region, site(to).region).worst_with(uplink_of(source));
}

Link Network::among(std::span<const int> members) const {
  Link worst{INFINITY, 0};
  std::map<int, int> members_by_region;
  for (const int member : members) {
    const Site own = site(member);
    ++members_by_region[own.region];
    worst = worst.worst_with(uplink_of(own));
  }
  for (const auto& [a, count] : members_by_region) {
    for (const auto& [b, other_count] : members_by_region) {
      if (a < b || (a == b && count > 1)) worst = worst.worst_with(link_of_regions(*this, a, b));
    }
  }
  return worst;
}

Link Network::among_all(int nodes) const {
  std::vector<int> members(nodes);
  std::iota(members.begin(), members.end(), 0);
  return among(members);
}

std::optional<double> Network::fixed_step(int nodes, double step_flops) const {
  if (!sites.empty() && sites.rbegin()->first >= nodes) {
    throw InputError(
        fmt::format("network '{}' describes node {}, but the run has nodes 0 to {}; make them agree", name,
                    sites.rbegin()->first, nodes - 1));
  }
  if (!flops_per_second) return step_seconds;
  if (step_flops <= 0) {
    throw InputError(fmt::format(
        "network '{}' sets tflops, but this model does not state its arithmetic; give step=50ms instead",
        name));
  }
  return step_flops / *flops_per_second;
}

}  // namespace locogym::results
