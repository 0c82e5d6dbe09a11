#pragma once

// How groups of samples, such as classes or domains, are split over the nodes.

#include <cstdint>
#include <string>
#include <vector>

#include "locogym/dataset.hpp"

namespace locogym {

// Some places in one group. Those of all nodes tile it.
struct Share {
  size_t group = 0;
  int64_t first = 0;
  int64_t count = 0;
};

using Shares = std::vector<std::vector<Share>>;  // by node

int64_t samples_in(const std::vector<Share>& shares);

// Each group in shares drawn from Dirichlet(α), again until no node is nearly empty. Throws UsageError,
// calling the groups `what`, if that does not happen.
Shares dirichlet_shares(const std::vector<int64_t>& sizes, int nodes, double alpha, uint64_t key,
                        std::string_view what);

// Domain d goes to node d mod `nodes`. Of fewer domains than nodes, node n has an equal share of n mod their
// number. Throws UsageError if a node would have nothing.
Shares whole_domains(const std::vector<Domain>& domains, int nodes);

// Who has what, in one line however many there are.
std::string describe_shares(const Shares& shares, const std::vector<Domain>& domains);

}  // namespace locogym
