// "Deep Gradient Compression", arXiv 1712.01887.
//
// Rule: u ← μu + g;  v ← v + u;  send the top-k of each tensor of v, and zero those positions in u and
//   v;  θ ← θ − lr·mean of what was sent. During warm-up the density is 25%, 6.3%, 1.5% and 0.4%.
// Cost: one all-gather a step, of 8 bytes a kept value.
// Departures: warm-up is counted in steps, not epochs.
// Unverified: μ = 0.9, and clipping each node's gradient at max_norm/√N.

#include <array>
#include <cmath>

#include "locogym/codecs.hpp"
#include "locogym/strategy.hpp"

namespace locogym::strategies {
namespace {

class Dgc final : public Strategy {
 public:
  explicit Dgc(Options& options)
      : lr_(options.number("lr", 0.1, Range::at_least(0), "learning rate")),
        mu_(options.number("momentum", 0.9, Range::decay(), "momentum, applied before selection")),
        ratio_(options.number("k_ratio", 0.001, Range::share(), "share of each tensor sent after warm-up")),
        warmup_steps_(options.integer("warmup_steps", 40, Range::at_least(0),
                                      "steps of the four denser stages together")),
        max_norm_(options.optional_number("max_norm", std::nullopt, Range::above(0),
                                          "clip each node's gradient to this/√N")),
        schedule_(options) {}

  void init_node(Node& node) override {
    momentum_ = node.state("momentum", at::zeros_like(node.flat_parameters()));
    unsent_ = node.state("unsent", momentum_);
  }

  void step(Node& node) override {
    const double density = density_at(node.local_step());
    if (density != std::exchange(density_, density))
      codec_.emplace(TopK::per_tensor(sizes_of(node.parameters()), density));
    const at::Tensor g = node.flat_gradients();
    if (max_norm_) clip_norm(g, *max_norm_ / std::sqrt(node.num_nodes()));
    unsent_.add_(at::add_out(momentum_, g, momentum_, mu_));
    const at::Tensor message = codec_->encode(unsent_, node.random());
    const at::Tensor sent = codec_->decode(message).positions;
    momentum_.scatter_(0, sent, 0);
    unsent_.scatter_(0, sent, 0);

    decode_mean(*codec_, node.comm().all_gather(message), g);
    const double lr = lr_ * schedule_.factor(node);
    node.flat_parameters().add_(g, -lr);
    node.report_learning_rate(lr);
  }

 private:
  [[nodiscard]] double density_at(int64_t step) const {
    constexpr std::array kWarmUp{0.25, 0.063, 0.015, 0.004};
    return step < warmup_steps_ ? std::max(ratio_, kWarmUp[step * std::ssize(kWarmUp) / warmup_steps_])
                                : ratio_;
  }

  double lr_;
  double mu_;
  double ratio_;
  int64_t warmup_steps_;
  std::optional<double> max_norm_;
  Schedule schedule_;
  double density_ = 0;  // that codec_ was built for
  std::optional<TopK> codec_;
  at::Tensor momentum_;
  at::Tensor unsent_;
};

}  // namespace

LOCOGYM_STRATEGY("dgc", make<Dgc>, "top-k of locally accumulated momentum")

}  // namespace locogym::strategies
