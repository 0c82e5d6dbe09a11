#pragma once

#include <ATen/ATen.h>

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "locogym/node.hpp"
#include "locogym/optimizer.hpp"
#include "locogym/options.hpp"
#include "locogym/plugin.hpp"

namespace locogym {

// How one node turns gradients into new weights. Each node has its own instance on its own thread,
// so keep nothing in globals. The harness calls init_node once; then, for every step, zero_grad,
// the forward and backward pass, and step. Autograd is off in these calls.
class Strategy {
 public:
  virtual ~Strategy() = default;

  virtual void init_node(Node& /*node*/) {}
  virtual void zero_grad(Node& node) { node.flat_gradients().zero_(); }
  virtual void step(Node& node) = 0;

  // For state that does not fit Node::state(): bytes that a checkpoint keeps, and that a resume
  // hands back after init_node. Neither call may communicate.
  virtual std::string save_state(Node& /*node*/) { return {}; }
  virtual void load_state(Node& /*node*/, std::string_view /*saved*/) {}
};

// One stackable way to exchange data around a local optimizer step.
class CommunicationModule {
 public:
  virtual ~CommunicationModule() = default;

  virtual void init_node(Node& /*node*/) {}
  // Before clipping and the optimizer step: may replace the gradients.
  virtual void exchange_gradients(Node& /*node*/) {}
  // After the optimizer step: may change the weights.
  virtual void communicate(Node& /*node*/) {}
};

// The registered modules, each name once; and one of them, with its options read. Of two with one name, the
// first counts, which is the built-in.
std::vector<std::string> module_names();
std::unique_ptr<CommunicationModule> module_named(const std::string& name, Options& options);

// Each module's exchange_gradients; clip and local optimizer step; each module's communicate.
class CommunicateOptimizeStrategy : public Strategy {
 public:
  explicit CommunicateOptimizeStrategy(Options& options, const StepDefaults& defaults = {});
  ~CommunicateOptimizeStrategy() override;

  // Appends a module. Its state and curves get names of their own, so one kind can be added twice.
  void add(std::unique_ptr<CommunicationModule> module);

  void init_node(Node& node) override;
  void step(Node& node) override;

 private:
  void for_each_module(Node& node, void (CommunicationModule::*call)(Node&));

  LocalStep local_step_;
  std::vector<std::unique_ptr<CommunicationModule>> modules_;
  std::vector<std::unique_ptr<Node>> module_views_;
};

// The factory for these modules, in order, around a local optimizer. The first may set the
// optimizer's defaults with `static StepDefaults step_defaults()`.
template <class First, class... Rest>
std::unique_ptr<Strategy> communicate_optimize(Options& options) {
  StepDefaults defaults;
  if constexpr (requires { First::step_defaults(); }) defaults = First::step_defaults();
  auto strategy = std::make_unique<CommunicateOptimizeStrategy>(options, defaults);
  strategy->add(std::make_unique<First>(options));
  (strategy->add(std::make_unique<Rest>(options)), ...);
  return strategy;
}

}  // namespace locogym
