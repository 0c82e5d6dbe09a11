#include "harness/engine/pacing.hpp"

#include "harness/engine/failure.hpp"

namespace locogym {

void LockStep::drive(NodeRunner& runner, const Workload& workload, Crew& crew, Referee& referee) {
  crew.meet(runner, [&] { referee.end_init(); });
  while (referee.goes_on()) {
    blame_node(runner.node().rank(), [&] { runner.step(referee.completed_steps(), workload); });
    crew.meet(runner, [&] { referee.end_step(); });
  }
}

}  // namespace locogym
