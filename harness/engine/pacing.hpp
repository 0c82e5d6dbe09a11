#pragma once

#include "harness/engine/crew.hpp"
#include "harness/engine/referee.hpp"

namespace locogym {

// When each node takes its steps, and when the referee sees them.
class Pacing {
 public:
  virtual ~Pacing() = default;

  // Called on every node's own thread, after its init_node. It returns when the node has no more to do.
  virtual void drive(NodeRunner& runner, const Workload& workload, Crew& crew, Referee& referee) = 0;
};

// All nodes meet after every step.
class LockStep final : public Pacing {
 public:
  void drive(NodeRunner& runner, const Workload& workload, Crew& crew, Referee& referee) override;
};

}  // namespace locogym
