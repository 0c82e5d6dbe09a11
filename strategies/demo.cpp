// "DeMo: Decoupled Momentum Optimization", after the authors' implementation.
//
// Rule: θ ← θ·(1 − lr·weight_decay);  δ ← decay·δ + lr·g. Each node sends the topk largest DCT
//   coefficients of each tile of δ, and removes them from δ. A coefficient becomes its mean over the
//   nodes that sent it, and θ ← θ − lr·sign(inverse DCT).
// Cost: one all-gather a step, of 6 bytes a kept coefficient: 4 where a tile is kept whole, and 8
//   where it has over 65,536 values.
// Departures: δ is kept as its DCT. The transform is linear, so the rule is the same and one inverse
//   is saved. Tensors of more than two axes, on which the authors' code fails, are viewed as matrices.

#include "locogym/codecs.hpp"
#include "locogym/strategy.hpp"

namespace locogym::strategies {
namespace {

class Demo final : public Strategy {
 public:
  explicit Demo(Options& options)
      : lr_(options.number("lr", 1e-3, Range::at_least(0), "learning rate")),
        decay_(options.number("decay", 0.999, Range::decay(), "share of the momentum kept at each step")),
        keep_(options.positive("topk", 32, "coefficients sent of each tile")),
        chunk_(options.integer("chunk", 64, Range::between(1, 4096), "the longest side of a tile")),
        weight_decay_(options.number("weight_decay", 0, Range::at_least(0), "weight decay")),
        schedule_(options) {
    options.search("lr", SearchRange::logarithmic(3e-4, 2e-2));
    options.search("decay", SearchRange::among({"0.5", "0.8", "0.9", "0.97", "0.99", "0.999", "0.9999"}));
    options.search("topk", SearchRange::logarithmic(4, 512));
  }

  void init_node(Node& node) override {
    tiling_ = Tiling(node.parameters(), chunk_);
    std::vector<TopK::Chunks> tiles;
    for (const Tiling::Grid& grid : tiling_.grids()) {
      const int64_t size = grid.tile_size();
      const int index_bits = size <= 65536 ? 16 : 32;
      tiles.push_back(
          {grid.offset, grid.tile_count(), size, std::min(keep_, size), keep_ >= size ? 0 : index_bits});
    }
    codec_.emplace(std::move(tiles));
    momentum_ = node.state("momentum", at::zeros_like(node.flat_parameters()));
  }

  void step(Node& node) override {
    const double lr = lr_ * schedule_.factor(node);
    const at::Tensor weights = node.flat_parameters();
    const at::Tensor gradients = node.flat_gradients();
    if (weight_decay_ != 0) weights.mul_(1 - lr * weight_decay_);
    tiling_.add_dct(gradients, lr, momentum_, decay_);
    const at::Tensor message = codec_->encode(momentum_, node.random());
    codec_->add_decoded(message, momentum_, -1);

    node.comm().all_gather_fold(message, gradients, [&](const at::Tensor& messages, const at::Tensor& signs) {
      const at::Tensor merged = at::empty_like(signs);
      codec_->decode_mean_of_senders(messages, merged);
      tiling_.inverse_dct(merged, signs);
      signs.sign_();
    });
    weights.add_(gradients, -lr);
    node.report_learning_rate(lr);
  }

 private:
  double lr_;
  double decay_;
  int64_t keep_;
  int64_t chunk_;
  double weight_decay_;
  Schedule schedule_;
  Tiling tiling_;
  std::optional<TopK> codec_;
  at::Tensor momentum_;  // the DCT of δ, in tiled order
};

}  // namespace

LOCOGYM_STRATEGY("demo", make<Demo>, "send the largest DCT coefficients of the momentum; step by sign")

}  // namespace locogym::strategies
