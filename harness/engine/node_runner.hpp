#pragma once

#include <memory>
#include <optional>
#include <string>

#include "harness/comm/endpoint.hpp"
#include "harness/engine/local_node.hpp"
#include "harness/engine/workload.hpp"
#include "locogym/strategy.hpp"

namespace locogym {

// Where in a step a value that is not finite first showed, in the order of cause and effect.
enum class NotFinite : uint8_t { loss, gradient, weights, nowhere };

// One node's share of a run: its replica, strategy and meter, and what it does in a step.
class NodeRunner {
 public:
  NodeRunner(LocalNode::Place place, Weights start, Exchange& exchange, std::shared_ptr<const Group> world,
             const DeviceStream& stream);

  // On the node's own thread.
  void init(std::shared_ptr<Strategy> strategy);
  void step(int64_t step, const Workload& workload);

  // While the node is parked and its stream idle.
  results::NodeReport take_report();
  [[nodiscard]] NotFinite not_finite() const;
  // After a failure, which may have left the device unusable.
  [[nodiscard]] NotFinite not_finite_if_known() const;

  [[nodiscard]] const Weights& weights() const { return replica_.weights(); }
  [[nodiscard]] const DeviceStream& stream() const { return stream_; }
  LocalNode& node() { return node_; }
  Endpoint& endpoint() { return *endpoint_; }
  Strategy& strategy() { return *strategy_; }

 private:
  void end_strategy_call();

  DeviceStream stream_;
  Replica replica_;
  std::shared_ptr<Endpoint> endpoint_;
  LocalNode node_;
  std::shared_ptr<Strategy> strategy_;
  // Scalars on the node's device, read once the step is over.
  at::Tensor loss_, gradients_finite_, weights_finite_;
};

}  // namespace locogym
