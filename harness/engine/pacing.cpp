#include "harness/engine/pacing.hpp"

#include "harness/engine/failure.hpp"

namespace locogym {

NodeRunner& Stage::start(int node, const DeviceStream& stream) const {
  blame_node(node, [&] {
    NodeRunner& runner = seat(node, stream, crew.exchange);
    runner.init(make_strategy({runner.node(), runner.endpoint()}));
  });
  return crew.runner(node);
}

void LockStep::drive(const Stage& stage, int node, const DeviceStream& stream) {
  NodeRunner& runner = stage.start(node, stream);
  Referee& referee = stage.referee;
  stage.crew.meet(runner, [&] { referee.end_init(); });
  while (referee.goes_on()) {
    blame_node(node, [&] { runner.step(referee.completed_steps(), stage.workload); });
    stage.crew.meet(runner, [&] { referee.end_step(); });
  }
}

}  // namespace locogym
