// Top-k gradients with error feedback; see "Deep Gradient Compression", arXiv 1712.01887.
//
// Rule: e ← e + g; send the k largest magnitudes of each tensor of e and zero them there. The
//   optimizer consumes the mean of what was sent.
// Cost: one all-gather a step, of 8 bytes a kept value.

#include "locogym/codecs.hpp"
#include "locogym/strategy.hpp"

namespace locogym::strategies {
namespace {

class TopKGradients final : public CommunicationModule {
 public:
  explicit TopKGradients(Options& options)
      : ratio_(options.number("k_ratio", 0.01, Range::share(), "share of each tensor that is sent")) {
    options.search("k_ratio", SearchRange::logarithmic(0.002, 0.3));
  }

  void init_node(Node& node) override {
    codec_.emplace(TopK::per_tensor(sizes_of(node.parameters()), ratio_));
    feedback_ = ErrorFeedback(node, "error", node.flat_gradients());
  }

  void exchange_gradients(Node& node) override {
    const at::Tensor message = feedback_.encode(*codec_, node.flat_gradients(), node.random());
    node.comm().all_gather_fold(message, node.flat_gradients(), mean_of_decoded(*codec_));
  }

 private:
  double ratio_;
  std::optional<TopK> codec_;
  ErrorFeedback feedback_;
};

}  // namespace

LOCOGYM_STRATEGY("topk", communicate_optimize<TopKGradients>,
                 "send the largest gradients, and carry the rest over")
LOCOGYM_MODULE("topk", make<TopKGradients>, "send the largest gradients, and carry the rest over")

}  // namespace locogym::strategies
