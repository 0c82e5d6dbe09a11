// DiLoCo with top-k and error feedback: the repair of sparse_asym_diloco.cpp.
//
// Rule: when (t + 1) mod H = 0: e ← e + (φ − θ); each node sends the top-k of each tensor of e and zeroes
//   them there. Every node's outer optimizer steps φ on the mean of what was sent, and θ ← φ.
// Cost: one all-gather a round, of 8 bytes a kept value.

#include "locogym/codecs.hpp"
#include "locogym/outer_loop.hpp"
#include "locogym/staged_period.hpp"

namespace locogym::strategies {
namespace {

class DilocoTopK final : public CommunicationModule {
 public:
  explicit DilocoTopK(Options& options)
      : ratio_(options.number("k_ratio", 0.005, Range::share(), "share of each tensor that is sent")),
        period_(options, "10"),
        outer_(options, "sgd:lr=1") {
    options.search("k_ratio", SearchRange::logarithmic(0.005, 0.5));
  }

  void init_node(Node& node) override {
    outer_.init_node(node);
    codec_.emplace(TopK::per_tensor(sizes_of(node.parameters()), ratio_));
    feedback_ = ErrorFeedback(node, "error", node.flat_parameters());
  }

  void communicate(Node& node) override {
    if (!node.ends_round(period_.at(node.local_step()))) return;
    outer_.synchronise(node, [&](const at::Tensor& delta) {
      node.comm().all_gather_fold(feedback_.encode(*codec_, delta, node.random()), delta,
                                  mean_of_decoded(*codec_));
    });
  }

 private:
  double ratio_;
  StagedPeriod period_;
  OuterLoop outer_;
  std::optional<TopK> codec_;
  ErrorFeedback feedback_;
};

}  // namespace

LOCOGYM_STRATEGY("diloco-topk", communicate_optimize<DilocoTopK>,
                 "DiLoCo that sends each round's largest changes")
LOCOGYM_MODULE("diloco-topk", make<DilocoTopK>, "DiLoCo that sends each round's largest changes")

}  // namespace locogym::strategies
