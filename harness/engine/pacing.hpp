#pragma once

#include "harness/engine/crew.hpp"
#include "harness/engine/referee.hpp"

namespace locogym {

// What a run gives its pacing.
struct Stage {
  const TrainingPlan& plan;
  const Workload& workload;
  Crew& crew;
  Referee& referee;
  Reporter& reporter;
  const StrategyMaker& make_strategy;
  // On a node's own thread: gives it a new runner in the crew. On a GPU its replica is the one that it had.
  std::function<NodeRunner&(int node, const DeviceStream&, Carrier&)> seat;

  // Seats a node at the crew's exchange, and runs its init_node.
  [[nodiscard]] NodeRunner& start(int node, const DeviceStream& stream) const;
};

// When each node takes its steps, and when they are recorded. One serves one run.
class Pacing {
 public:
  virtual ~Pacing() = default;

  // Whether it is the live clock, whose nodes may be seated again and again.
  [[nodiscard]] virtual bool is_live() const { return false; }
  // Further participants, which rank after the nodes and are on the CPU.
  [[nodiscard]] virtual int servers() const { return 0; }

  // Before any thread starts. The stage outlives them all.
  virtual void open(const Stage& /*stage*/) {}
  // Called on every participant's own thread. It returns when that has no more to do.
  virtual void drive(const Stage& stage, int node, const DeviceStream& stream) = 0;
  // Of this process's nodes, once all have ended.
  [[nodiscard]] virtual std::vector<Weights> final_weights(const Crew& crew) const { return crew.weights(); }
};

// All nodes meet after every step.
class LockStep final : public Pacing {
 public:
  void drive(const Stage& stage, int node, const DeviceStream& stream) override;
};

}  // namespace locogym
