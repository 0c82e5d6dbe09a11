#pragma once

// The communicator's tests run on whatever transport this finds: threads alone, or under mpirun threads
// and ranks. A test names its node count, and is skipped if there are more ranks than that.

#include <functional>
#include <string>
#include <vector>

#include "harness/comm/cluster.hpp"
#include "locogym/communicator.hpp"
#include "results/store/records.hpp"
#include "tests/support/tensors.hpp"

namespace locogym::test {

struct NetworkRun {
  std::string error;                                 // empty if all went well
  std::vector<results::TrafficByOperation> traffic;  // of every node
  std::vector<std::string> traces;

  [[nodiscard]] int64_t bytes() const;
};

NetworkRun try_on_nodes(int nodes, const std::function<void(const Communicator&)>& body);
// The same, and an error fails the test.
NetworkRun on_nodes(int nodes, const std::function<void(const Communicator&)>& body);

}  // namespace locogym::test

#define NEEDS_NODES(count) \
  if (locogym::Cluster::launched_size() > (count)) GTEST_SKIP() << "more ranks than nodes"
