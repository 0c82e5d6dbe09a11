// "DES-LOC: Desynced Low Communication Adaptive Optimizers", arXiv 2505.22549.
//
// Rule: at step t, clip g; average u if t mod Ku = 0, v if t mod Kv = 0 and θ if t mod Kx = 0; then
//   u ← β₁u + (1 − β₁)g;  v ← β₂v + (1 − β₂)g²;  θ ← θ − lr·u/√(v + ε²).
// Cost: an all-reduce of 4d bytes for each average, those of step 0 included.
// Unverified: clipping by coordinate, the place of ε, and the absence of bias correction.

#include "locogym/strategy.hpp"

namespace locogym::strategies {
namespace {

class DesLoc final : public Strategy {
 public:
  explicit DesLoc(Options& options)
      : weights_period_(options.positive("Kx", 256, "steps between averages of the weights")),
        first_period_(options.integer("Ku", 3 * weights_period_, Range::at_least(1),
                                      "the same for the first moment; by default 3·Kx")),
        second_period_(options.integer("Kv", 6 * weights_period_, Range::at_least(1),
                                       "the same for the second moment; by default 6·Kx")),
        lr_(options.number("lr", 1e-3, Range::at_least(0), "learning rate")),
        betas_(options.numbers("betas", {0.9, 0.999}, Range::decay(), "decay of the two moments")),
        eps_(options.number("eps", 1e-8, Range::at_least(1e-18), "its square is added under the root")),
        clip_(options.optional_number("clip", 1, Range::above(0),
                                      "the largest magnitude of a gradient's coordinate")),
        schedule_(options) {}

  void init_node(Node& node) override {
    first_ = node.state("first_moment", at::zeros_like(node.flat_parameters()));
    second_ = node.state("second_moment", first_);
  }

  void step(Node& node) override {
    const at::Tensor weights = node.flat_parameters();
    at::Tensor g = node.flat_gradients();
    if (clip_) g.clamp_(-*clip_, *clip_);
    const int64_t t = node.local_step();
    if (t % first_period_ == 0) node.comm().all_reduce(first_, Reduce::mean);
    if (t % second_period_ == 0) node.comm().all_reduce(second_, Reduce::mean);
    if (t % weights_period_ == 0) node.comm().all_reduce(weights, Reduce::mean);
    first_.lerp_(g, 1 - betas_[0]);
    second_.mul_(betas_[1]).addcmul_(g, g, 1 - betas_[1]);
    const double lr = lr_ * schedule_.factor(node);
    // The gradient is spent, so its memory can hold 1/√(v + ε²).
    weights.addcmul_(first_, g.copy_(second_).add_(eps_ * eps_).rsqrt_(), -lr);
    node.report_learning_rate(lr);
  }

 private:
  int64_t weights_period_;
  int64_t first_period_;
  int64_t second_period_;
  double lr_;
  std::vector<double> betas_;
  double eps_;
  std::optional<double> clip_;
  Schedule schedule_;
  at::Tensor first_;
  at::Tensor second_;
};

}  // namespace

LOCOGYM_STRATEGY("des-loc", make<DesLoc>, "local Adam that averages weights and moments at different periods")

}  // namespace locogym::strategies
