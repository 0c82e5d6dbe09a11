// "DES-LOC: Desynced Low Communication Adaptive Optimizers", arXiv 2505.22549, as in the first author's
// torchtitan port.
//
// Rule: at step t from 1, clip g by its norm;  u ← β₁u + (1 − β₁)g;  v ← β₂v + (1 − β₂)g²;
//   θ ← θ − lr·(u/(1 − β₁ᵗ)) / (√(v/(1 − β₂ᵗ)) + ε);  then average θ, u and v where Kx, Ku and Kv divide t.
// Cost: an all-reduce of 4d bytes for each average.
// rule=locogym-1.0: t counts from 0 and the averages come first, g is clipped by coordinate, and
//   θ ← θ − lr·u/√(v + ε²).

#include <cmath>

#include "locogym/outer_loop.hpp"
#include "locogym/rule.hpp"

namespace locogym::strategies {
namespace {

class DesLoc final : public Strategy {
 public:
  explicit DesLoc(Options& options)
      : follows_authors_(follows_authors(options)),
        weights_period_(options.positive("Kx", 256, "steps between averages of the weights")),
        first_period_(options.integer("Ku", 3 * weights_period_, Range::at_least(1),
                                      "the same for the first moment; by default 3·Kx")),
        second_period_(options.integer("Kv", 6 * weights_period_, Range::at_least(1),
                                       "the same for the second moment; by default 6·Kx")),
        lr_(options.number("lr", 1e-3, Range::at_least(0), "learning rate")),
        betas_(options.numbers("betas", {0.9, follows_authors_ ? 0.95 : 0.999}, Range::decay(),
                               "decay of the two moments")),
        eps_(options.number("eps", 1e-8, Range::at_least(1e-18), "added to the denominator")),
        clip_(options.optional_number("clip", 1, Range::above(0), "clip the gradient to this norm")),
        schedule_(options),
        wire_(options) {
    options.search("Kx", SearchRange::logarithmic(2, 100));
    options.search("lr", SearchRange::logarithmic(5e-4, 0.015));
    options.search("betas", SearchRange::among({"[0,0.99]", "[0.3,0.99]", "[0.5,0.99]", "[0.7,0.99]",
                                                "[0.85,0.99]", "[0.93,0.99]", "[0.98,0.99]"}));
    options.search("clip", SearchRange::among({"null", "1"}));
  }

  void init_node(Node& node) override {
    first_ = node.state("first_moment", at::zeros_like(node.flat_parameters()));
    second_ = node.state("second_moment", first_);
    change_.init_node(node, wire_);
  }

  void step(Node& node) override {
    const double lr = lr_ * schedule_.factor(node);
    follows_authors_ ? step_then_average(node, lr) : average_then_step(node, lr);
    node.report_learning_rate(lr);
  }

 private:
  void step_then_average(Node& node, double lr) {
    const int64_t t = node.local_step() + 1;
    const at::Tensor g = node.flat_gradients();
    if (clip_) clip_norm(g, *clip_);
    update_moments(g);
    // The gradient is spent, so its memory can hold the denominator.
    g.copy_(second_).div_(1 - std::pow(betas_[1], t)).sqrt_().add_(eps_);
    node.flat_parameters().addcdiv_(first_, g, -lr / (1 - std::pow(betas_[0], t)));
    average_what_is_due(node, t);
  }

  void average_then_step(Node& node, double lr) {
    const at::Tensor g = node.flat_gradients();
    if (clip_) g.clamp_(-*clip_, *clip_);
    average_what_is_due(node, node.local_step());
    update_moments(g);
    node.flat_parameters().addcmul_(first_, g.copy_(second_).add_(eps_ * eps_).rsqrt_(), -lr);
  }

  void update_moments(const at::Tensor& g) {
    first_.lerp_(g, 1 - betas_[0]);
    second_.mul_(betas_[1]).addcmul_(g, g, 1 - betas_[1]);
  }

  void average_what_is_due(Node& node, int64_t t) {
    if (t % first_period_ == 0) wire_.average_keeping_error(node.comm(), first_);
    if (t % second_period_ == 0) average_second_moment(node);
    if (t % weights_period_ != 0) return;
    change_.synchronise(node, [&](const at::Tensor& values) {
      wire_.average(node.comm(), values);
      return true;
    });
  }

  // A v that rounding had taken to zero would make the next step huge. A mean is at least each of its terms.
  void average_second_moment(Node& node) {
    const at::Tensor least = wire_.is_exact() ? at::Tensor() : second_ / node.num_nodes();
    wire_.average_keeping_error(node.comm(), second_);
    if (least.defined()) second_.clamp_min_(least);
  }

  bool follows_authors_;
  int64_t weights_period_;
  int64_t first_period_;
  int64_t second_period_;
  double lr_;
  std::vector<double> betas_;
  double eps_;
  std::optional<double> clip_;
  Schedule schedule_;
  Wire wire_;
  ChangeAverage change_;
  at::Tensor first_;
  at::Tensor second_;
};

}  // namespace

LOCOGYM_STRATEGY("des-loc", make<DesLoc>, "local Adam that averages weights and moments at different periods")

}  // namespace locogym::strategies
