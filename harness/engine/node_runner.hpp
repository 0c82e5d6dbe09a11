#pragma once

#include <memory>
#include <optional>
#include <string>

#include "harness/comm/endpoint.hpp"
#include "harness/engine/local_node.hpp"
#include "harness/engine/shared_device.hpp"
#include "locogym/strategy.hpp"

namespace locogym {

// Where in a step a value that is not finite first showed, in the order of cause and effect.
enum class NotFinite : uint8_t { loss, gradient, weights, nowhere };

// One node's share of a run: its replica, strategy and meter, and what it does in a step.
class NodeRunner {
 public:
  // On the CPU, where the replica is its own.
  NodeRunner(LocalNode::Place place, const Weights& start, Carrier& carrier,
             std::shared_ptr<const Group> world);
  // On a GPU, which outlives it.
  NodeRunner(LocalNode::Place place, SharedDevice& device, Carrier& carrier,
             std::shared_ptr<const Group> world, const DeviceStream& stream);

  // On the node's own thread. A server is initialised as one.
  void init(std::shared_ptr<Strategy> strategy);
  void step(int64_t step, const Workload& workload);
  // The three parts of step(), for a node that shares its pass with no other.
  void begin_step(int64_t step);
  void pass_alone(const Workload& workload);
  void end_step();
  // The calls of locogym/live.hpp.
  void serve(int64_t turn);
  void rejoin(int64_t step);

  // While the node is parked. On a GPU, give it its part of the arena's check, and bring its scalars to the
  // host.
  void set_weights_finite(at::Tensor finite) { weights_finite_ = std::move(finite); }
  void list_unread(std::vector<at::Tensor*>& scalars);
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
  void pass_on_cpu(const Workload& workload);
  void pass_on_device(SharedDevice::Passed (SharedDevice::*pass)(int node, int64_t step));
  void note(const TrainingScore& score);

  DeviceStream stream_;
  SharedDevice* device_ = nullptr;
  std::optional<Replica> own_replica_;
  Replica& replica_;
  std::shared_ptr<Endpoint> endpoint_;
  LocalNode node_;
  std::shared_ptr<Strategy> strategy_;
  // Scalars on the node's device, read once the step is over.
  at::Tensor loss_, gradients_finite_, weights_finite_;
};

}  // namespace locogym
