// A public leaderboard submission, ported with its flaws so that the board can show them.
// diloco_topk.cpp is what it set out to be.
//
// Rule: when t mod H = 0, for each tensor: x = θ + e; s = the top-k of x; e ← x − s; s is all-reduced as
//   a dense tensor, and node 0 alone sets θ ← mean s. Node 0 then steps a master copy that nothing reads.
// Cost: an all-reduce of every tensor in full, 4d bytes a round, although nearly all of it is zeros.
// Flaws: node 0's weights are wiped, and the other nodes never learn from one another. `outer_lr` moves
//   only the master copy, which shows in the logged curve master_distance and nowhere else.

#include "locogym/codecs.hpp"
#include "locogym/linalg.hpp"
#include "locogym/staged_period.hpp"
#include "locogym/strategy.hpp"
#include "locogym/wire.hpp"

namespace locogym::strategies {
namespace {

class SparseAsymDiloco final : public CommunicationModule {
 public:
  explicit SparseAsymDiloco(Options& options)
      : ratio_(options.number("k_ratio", 0.005, Range::share(), "share of each tensor that is not zeroed")),
        period_(options, "4@0/12@20/40@60"),
        wire_(options) {
    options.search("k_ratio", SearchRange::logarithmic(0.002, 1));
    outer_.lr =
        options.number("outer_lr", 0.2, Range::at_least(0), "rate of the master copy, which changes no node");
  }

  static StepDefaults step_defaults() { return {OptimSpec("adamw:lr=2e-3"), 1.0}; }

  void init_node(Node& node) override {
    codec_.emplace(TopK::per_tensor(sizes_of(node.parameters()), ratio_));
    feedback_ = ErrorFeedback(node, "error", node.flat_parameters());
    if (node.rank() != 0) return;
    master_ = node.state("master", node.flat_parameters());
    master_optimizer_ = outer_.build(node, "master_optimizer", node.parameters());
  }

  void communicate(Node& node) override {
    if (node.num_nodes() == 1 || node.local_step() % period_.at(node.local_step()) != 0) return;
    const at::Tensor weights = node.flat_parameters();
    const at::Tensor sparse = at::zeros_like(weights);
    codec_->add_decoded(feedback_.encode(*codec_, weights, node.random()), sparse, 1);
    for (const Parameter& parameter : node.parameters())
      wire_.all_reduce(node.comm(), parameter.in(sparse), wire_.sum());
    if (node.rank() != 0) return;
    weights.copy_(sparse.div_(std::ssize(node.comm().took_part())));
    master_optimizer_->step(master_, master_ - weights, 1);
    node.log_tensor("master_distance", euclidean_norm(master_ - weights));
  }

 private:
  double ratio_;
  StagedPeriod period_;
  Wire wire_;
  OptimSpec outer_{"sgd:momentum=0.9"};
  std::optional<TopK> codec_;
  ErrorFeedback feedback_;
  at::Tensor master_;
  std::unique_ptr<Optimizer> master_optimizer_;
};

}  // namespace

LOCOGYM_STRATEGY("sparse-asym-diloco", communicate_optimize<SparseAsymDiloco>,
                 "a real submission with its flaws: dense bytes, and nodes that never learn from each other")

}  // namespace locogym::strategies
