#pragma once

#include "locogym/strategy.hpp"

namespace locogym::strategies {

// What the DiLoCo family shares: the synchronised weights φ, and the `outer_optimizer` that moves them.
// Every node keeps its own and feeds it the same values, so nothing is broadcast.
class OuterLoop {
 public:
  OuterLoop(Options& options, std::string_view default_optimizer)
      : spec_(options, "outer_optimizer", OptimSpec(default_optimizer)) {}

  void init_node(Node& node) {
    anchor_ = node.state("anchor", node.flat_parameters());
    optimizer_ = spec_.build(node, "outer_optimizer", node.parameters());
  }

  // Lets `average` turn this node's Δ = φ − θ, in place, into the outer gradient; steps φ; θ ← φ.
  template <class Average>
  void synchronise(Node& node, Average average) {
    at::Tensor weights = node.flat_parameters();
    at::sub_out(weights, anchor_, weights);  // θ is about to be replaced, so its memory can hold Δ
    average(weights);
    optimizer_->step(anchor_, weights, 1);
    weights.copy_(anchor_);
  }

 private:
  OptimSpec spec_;
  at::Tensor anchor_;
  std::unique_ptr<Optimizer> optimizer_;
};

}  // namespace locogym::strategies
