// "Communication Efficient LLM Pre-training with SparseLoCo", arXiv 2508.15706.
//
// Rule: every H steps, e ← error_decay·e + (φ − θ); q = the two-bit quantised top-k of each tile of e;
//   e ← e − q; φ ← φ − η·mean q, where each value's mean is over the nodes that sent it; θ ← φ.
//   A tile of L values keeps max(1, round(L·topk/4096)).
// Cost: one all-gather a round, of 12 + 2 bits a kept value and 20 bytes a tensor.

#include <cmath>

#include "locogym/codecs.hpp"
#include "locogym/outer_loop.hpp"

namespace locogym::strategies {
namespace {

class SparseLoco final : public CommunicationModule {
 public:
  explicit SparseLoco(Options& options)
      : period_(options.positive("H", 30, "local steps a round")),
        keep_(
            options.integer("topk", 64, Range::between(1, kFullTile), "values sent of a full 64 × 64 tile")),
        error_decay_(options.number("error_decay", 0.95, Range::between(0, 1),
                                    "share of the unsent that is carried over")),
        by_senders_(options.choice("divisor", "senders", {"nodes", "senders"},
                                   "what a value's sum is divided by") == "senders"),
        outer_(options, "sgd:lr=1") {
    options.search("H", SearchRange::logarithmic(1, 64));
    options.search("topk", SearchRange::logarithmic(32, 4096));
    options.search("error_decay", SearchRange::linear(0.6, 1));
  }

  void init_node(Node& node) override {
    outer_.init_node(node);
    tiling_ = Tiling(node.parameters(), kChunk);
    std::vector<TopK::Chunks> tiles;
    for (const Tiling::Grid& grid : tiling_.grids()) {
      const int64_t keep = std::llrint(static_cast<double>(grid.tile_size() * keep_) / kFullTile);
      tiles.push_back(
          {grid.offset, grid.tile_count(), grid.tile_size(), std::max<int64_t>(1, keep), kIndexBits});
    }
    codec_.emplace(std::move(tiles),
                   [](std::vector<int64_t> sizes) { return std::make_unique<TwoBit>(std::move(sizes)); });
    feedback_ = ErrorFeedback(node, "error", node.flat_parameters(), error_decay_);
  }

  void communicate(Node& node) override {
    if (!node.ends_round(period_)) return;
    outer_.synchronise(node, [&](const at::Tensor& delta) {
      const at::Tensor message = feedback_.encode(*codec_, tiling_.to_tiled(delta), node.random());
      node.comm().all_gather_fold(message, delta, [&](const at::Tensor& messages, const at::Tensor& mean) {
        by_senders_ ? codec_->decode_mean_of_senders(messages, mean)
                    : codec_->decode_mean_of_all(messages, mean);
        mean.copy_(tiling_.from_tiled(mean));
      });
    });
  }

 private:
  static constexpr int64_t kChunk = 64;
  static constexpr int64_t kFullTile = kChunk * kChunk;
  static constexpr int kIndexBits = 12;

  int period_;
  int64_t keep_;
  double error_decay_;
  bool by_senders_;
  OuterLoop outer_;
  Tiling tiling_;
  std::optional<TopK> codec_;
  ErrorFeedback feedback_;  // in tiled order
};

}  // namespace

LOCOGYM_STRATEGY("sparseloco", communicate_optimize<SparseLoco>,
                 "rounds of two-bit top-k with error feedback")
LOCOGYM_MODULE("sparseloco", make<SparseLoco>, "rounds of two-bit top-k with error feedback")

}  // namespace locogym::strategies
