#pragma once

// What the DiLoCo family shares.

#include <optional>

#include "locogym/codecs.hpp"
#include "locogym/strategy.hpp"
#include "locogym/wire.hpp"

namespace locogym {

// Reads `outer_optimizer`, and declares search ranges that suit an outer step.
OptimSpec outer_optimizer_spec(Options& options, std::string_view default_optimizer);

// Reads `score`: whether φ is scored, in place of the nodes' weights.
bool scores_outer_weights(Options& options);

// The synchronised weights φ, and the `outer_optimizer` that moves them. Every node keeps its own and feeds
// it the same values, so nothing is broadcast. It reads `score` too.
class OuterLoop {
 public:
  OuterLoop(Options& options, std::string_view default_optimizer)
      : spec_(outer_optimizer_spec(options, default_optimizer)), is_scored_(scores_outer_weights(options)) {}

  void init_node(Node& node);

  // Lets `average` turn this node's Δ = φ − θ, in place, into the outer gradient; steps φ; θ ← φ.
  template <class Average>
  void synchronise(Node& node, Average average) {
    at::Tensor weights = node.flat_parameters();
    at::sub_out(weights, anchor_, weights);  // θ is about to be replaced, so its memory can hold Δ
    average(weights);
    optimizer_->step(anchor_, weights, 1);
    weights.copy_(anchor_);
    if (is_scored_) node.score(anchor_);
  }

 private:
  OptimSpec spec_;
  bool is_scored_;
  at::Tensor anchor_;
  std::unique_ptr<Optimizer> optimizer_;
};

// The mean over all nodes of a tensor laid out like flat_parameters(). It reads `codec`: none for an
// all-reduce over the `wire`, or two bits a value with error feedback, for which it reads `error_decay`.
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
  Wire wire_;
  double error_decay_ = 1;
  std::optional<TwoBit> codec_;
  ErrorFeedback feedback_;
};

// Averages weights that were the same on all nodes after its last call. Over a wire that rounds, it sends
// their change since then, which is far smaller than they are.
class ChangeAverage {
 public:
  void init_node(Node& node, const Wire& wire) {
    if (!wire.is_exact()) common_ = node.state("common_weights", node.flat_parameters());
  }

  // `average` works in place, and says whether it has. If not, it leaves the values as they are.
  template <class Average>
  void synchronise(Node& node, Average average) {
    const at::Tensor weights = node.flat_parameters();
    if (common_.defined()) weights.sub_(common_);
    const bool has_averaged = average(weights);
    if (common_.defined()) weights.add_(common_);
    if (common_.defined() && has_averaged) common_.copy_(weights);
  }

 private:
  at::Tensor common_;
};

}  // namespace locogym
