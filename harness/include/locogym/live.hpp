#pragma once

// What a strategy may add on the live clock (docs/live-clock.md). Derive from these beside Strategy.

#include "locogym/strategy.hpp"

namespace locogym {

// A participant with no data, which never fails. Each server has an instance of the strategy, and a Node
// that starts from the nodes' weights. It sends and receives, and takes no part in collectives.
class Server {
 public:
  virtual ~Server() = default;

  // Whether there is one more server for each region.
  [[nodiscard]] virtual bool serves_regions() const { return false; }
  // In place of init_node.
  virtual void init_server(Node& /*server*/) {}
  // One turn of its loop, which must wait for something. It is called until the run ends, and local_step()
  // counts the calls.
  virtual void serve(Node& server) = 0;
};

// For a node that returns by its own means, and not by a copy of a peer's state.
class Rejoiner {
 public:
  virtual ~Rejoiner() = default;

  // After init_node, from the start weights. It may communicate. The node then goes on at the step that it
  // lost.
  virtual void rejoin(Node& node) = 0;
};

}  // namespace locogym
