#pragma once

#include <functional>
#include <memory>

#include "harness/engine/training.hpp"
#include "harness/host/guest.hpp"
#include "harness/toolkit/abilities.hpp"

namespace locogym {

// How to run a strategy in child processes, one for each node.
struct Hosting {
  GuestStarter start;
  bool sandbox = false;
  // What the child needs to find the strategy. The node's place and the model's tensors are added.
  Message load;
  std::optional<Code> python{};  // of a Python file, which learns from its children what they read
  // If set, it sees each tensor that a node hands to its communicator, on that node's thread.
  std::function<void(const at::Tensor&)> inspect{};
};

// Makes the adapter that stands in for each node's child.
StrategyMaker hosted_strategy(const Hosting& hosting);

// What a node is asked first, wherever it runs. `tensors` describes the model's.
Message load_request(const Hosting& hosting, const LocalNode& node, Json tensors);

// A strategy whose calls are requests: to a child, or to a resident of the interpreter.
class RequestedStrategy : public StandIn {
 public:
  void init_node(Node& /*node*/) override { call("init_node"); }
  void zero_grad(Node& /*node*/) override { call("zero_grad"); }
  void step(Node& /*node*/) override { call("step"); }
  void init_server(Node& /*server*/) override { call("init_server"); }
  void serve(Node& /*server*/) override { call("serve"); }
  void rejoin(Node& /*node*/) override { call("rejoin"); }
  std::string save_state(Node& node) override;
  void load_state(Node& node, std::string_view saved) override;

  [[nodiscard]] Abilities abilities() const override { return abilities_; }
  [[nodiscard]] bool serves_regions() const override { return abilities_.serves_regions; }
  [[nodiscard]] int64_t saved_overhead() const override { return saved_overhead_; }

 protected:
  explicit RequestedStrategy(LocalNode& node) : node_(node) {}

  // The reply names its {abilities}.
  void load(const Message& request);
  // Both return the "done". The first may communicate and change the replica, and is charged to the node.
  virtual Message train(const Message& request) = 0;
  virtual Message ask_outside_training(const Message& request) = 0;

  LocalNode& node_;

 private:
  // The request has the {step} and each table's touched rows. The reply has {curves: names}, with their
  // values as one tensor, and perhaps a {learning_rate}.
  void call(const char* kind);

  Abilities abilities_;
  int64_t saved_overhead_ = 0;
};

}  // namespace locogym
