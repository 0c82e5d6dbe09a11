// "Deep Gradient Compression", arXiv 1712.01887, as in synxlin/deep-gradient-compression.
//
// Rule: for each tensor of two or more axes, u ← μu + g;  v ← v + u;  send the ⌈density·size⌉ largest of v,
//   and zero those positions in u and v;  θ ← θ − lr·mean of what was sent. For the others, u ← μu + mean g
//   and θ ← θ − lr·u. The density is k_ratio^(j/6) in warm-up stage j of 5, and then k_ratio.
// Cost: an all-gather of 8 bytes a kept value and an all-reduce of the other tensors, in flight together.
// Departures: warm-up is counted in steps, not epochs. The top-k is exact, not estimated from a sample.
// rule=locogym-1.0: every tensor keeps max(1, ⌊density·size⌋), and warm-up has four stages of fixed density.

#include <array>
#include <cmath>

#include "locogym/codecs.hpp"
#include "locogym/rule.hpp"
#include "locogym/strategy.hpp"
#include "locogym/wire.hpp"

namespace locogym::strategies {
namespace {

class Dgc final : public Strategy {
 public:
  explicit Dgc(Options& options)
      : follows_authors_(follows_authors(options)),
        lr_(options.number("lr", 0.1, Range::at_least(0), "learning rate")),
        mu_(options.number("momentum", 0.9, Range::decay(), "momentum, applied before selection")),
        ratio_(options.number("k_ratio", 0.001, Range::share(), "share of each matrix sent after warm-up")),
        warmup_steps_(
            options.integer("warmup_steps", 40, Range::at_least(0), "steps of the denser stages together")),
        max_norm_(options.optional_number("max_norm", std::nullopt, Range::above(0),
                                          "clip each node's gradient to this/√N")),
        schedule_(options),
        wire_(options) {
    if (!follows_authors_ && !wire_.is_exact())
      options.refuse("wire", "has no effect under this rule, which sends no dense values");
    options.search("lr", SearchRange::logarithmic(0.1, 20));
    options.search("momentum", SearchRange::linear(0.1, 0.99));
    options.search("k_ratio", SearchRange::logarithmic(0.001, 0.3));
    options.search("max_norm", SearchRange::among({"null", "1"}));
  }

  void init_node(Node& node) override {
    momentum_ = node.state("momentum", at::zeros_like(node.flat_parameters()));
    unsent_ = node.state("unsent", momentum_);
    std::vector<int64_t> whole;
    for (const Parameter& parameter : node.parameters()) {
      const int64_t size = parameter.value.numel();
      if (follows_authors_ && parameter.value.dim() < 2) {
        for (int64_t i = 0; i < size; ++i) whole.push_back(parameter.offset + i);
      } else if (size > 0) {
        masked_.push_back(
            {.offset = parameter.offset, .count = 1, .length = size, .keep = 0, .index_bits = 32});
      }
    }
    whole_ = at::tensor(whole, at::kLong).to(momentum_.device());
  }

  void step(Node& node) override {
    const at::Tensor g = node.flat_gradients();
    if (max_norm_) clip_norm(g, *max_norm_ / std::sqrt(node.num_nodes()));
    Work mean;
    at::Tensor whole_momentum;
    if (whole_.numel() > 0) {
      mean = wire_.start_average(node.comm(), g.index_select(0, whole_));
      whole_momentum = momentum_.index_select(0, whole_).mul_(mu_);
    }
    if (!masked_.empty()) exchange_largest(node, g);
    if (mean.pending()) {
      whole_momentum.add_(wire_.unpack(mean.wait()));
      momentum_.scatter_(0, whole_, whole_momentum);
      unsent_.scatter_(0, whole_, 0);
      g.scatter_(0, whole_, whole_momentum);
    }
    const double lr = lr_ * schedule_.factor(node);
    node.flat_parameters().add_(g, -lr);
    node.report_learning_rate(lr);
  }

 private:
  // Replaces `g` with the mean of what the nodes send.
  void exchange_largest(Node& node, const at::Tensor& g) {
    const double density = density_at(node.local_step());
    if (density != std::exchange(density_, density)) {
      for (TopK::Chunks& tensor : masked_) {
        const double exact = density * static_cast<double>(tensor.length);
        tensor.keep = std::max<int64_t>(1, static_cast<int64_t>(follows_authors_ ? std::ceil(exact) : exact));
      }
      codec_.emplace(masked_);
    }
    unsent_.add_(at::add_out(momentum_, g, momentum_, mu_));
    const at::Tensor message = codec_->encode(unsent_, node.random());
    const at::Tensor sent = codec_->decode(message).positions;
    momentum_.scatter_(0, sent, 0);
    unsent_.scatter_(0, sent, 0);
    node.comm().all_gather_fold(message, g, mean_of_decoded(*codec_));
  }

  [[nodiscard]] double density_at(int64_t step) const {
    constexpr int64_t kStages = 5;
    constexpr std::array kFixedStages{0.25, 0.063, 0.015, 0.004};
    if (step >= warmup_steps_) return ratio_;
    if (!follows_authors_)
      return std::max(ratio_, kFixedStages[step * std::ssize(kFixedStages) / warmup_steps_]);
    const int64_t stage = 1 + step * kStages / warmup_steps_;
    return std::pow(ratio_, static_cast<double>(stage) / (kStages + 1));
  }

  bool follows_authors_;
  double lr_;
  double mu_;
  double ratio_;
  int64_t warmup_steps_;
  std::optional<double> max_norm_;
  Schedule schedule_;
  Wire wire_;                         // of the tensors that are sent whole
  std::vector<TopK::Chunks> masked_;  // a tensor each
  at::Tensor whole_;                  // the positions of the other tensors in the flat buffers
  double density_ = 0;                // that codec_ was built for
  std::optional<TopK> codec_;
  at::Tensor momentum_;
  at::Tensor unsent_;
};

}  // namespace

LOCOGYM_STRATEGY("dgc", make<Dgc>, "top-k of locally accumulated momentum")

}  // namespace locogym::strategies
