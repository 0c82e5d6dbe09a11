#pragma once

// What the DiLoCo family shares.

#include <optional>

#include "locogym/codecs.hpp"
#include "locogym/strategy.hpp"

namespace locogym {

// Reads `outer_optimizer`, and declares search ranges that suit an outer step.
OptimSpec outer_optimizer_spec(Options& options, std::string_view default_optimizer);

// The synchronised weights φ, and the `outer_optimizer` that moves them. Every node keeps its own and feeds
// it the same values, so nothing is broadcast.
class OuterLoop {
 public:
  OuterLoop(Options& options, std::string_view default_optimizer)
      : spec_(outer_optimizer_spec(options, default_optimizer)) {}

  void init_node(Node& node);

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

// The mean over all nodes of a tensor laid out like flat_parameters(). It reads `codec`: none for an
// all-reduce, or two bits a value with error feedback, for which it reads `error_decay`.
class RoundAverage {
 public:
  explicit RoundAverage(Options& options, double default_error_decay = 1);

  void init_node(Node& node);
  // In place. Every node must call it.
  void average(Node& node, const at::Tensor& values);
  // The same in two halves. finish() writes the mean to `values`.
  [[nodiscard]] Work start(Node& node, const at::Tensor& values);
  void finish(Work& started, const at::Tensor& values) const;

 private:
  std::string codec_name_;
  double error_decay_ = 1;
  std::optional<TwoBit> codec_;
  ErrorFeedback feedback_;
};

}  // namespace locogym
