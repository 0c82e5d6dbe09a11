// "QSGD: Communication-Efficient SGD via Gradient Quantization and Encoding", arXiv 1610.02132.
//
// Rule: each value of a bucket x is rounded at random, without bias, to a multiple of ‖x‖/levels. The
//   optimizer consumes the mean of the decoded gradients.
// Cost: one all-gather a step, of ⌈log₂(2·levels + 1)⌉ bits a value and 4 bytes a bucket.
// Departures: fixed-width codes in place of Elias coding. Buckets run across tensors.

#include "locogym/codecs.hpp"
#include "locogym/strategy.hpp"

namespace locogym::strategies {
namespace {

class QuantisedGradients final : public CommunicationModule {
 public:
  explicit QuantisedGradients(Options& options)
      : codec_{static_cast<int>(options.integer("levels", 7, Range::between(1, 127),
                                                "steps between 0 and a bucket's norm")),
               options.positive("bucket", 128, "values that share a norm")} {
    options.search("levels", SearchRange::among({"1", "3", "7", "15", "31", "63", "127"}));
  }

  void exchange_gradients(Node& node) override {
    const at::Tensor message = codec_.encode(node.flat_gradients(), node.random());
    node.comm().all_gather_fold(message, node.flat_gradients(), mean_of_decoded(codec_));
  }

 private:
  Qsgd codec_;
};

}  // namespace

LOCOGYM_STRATEGY("qsgd", communicate_optimize<QuantisedGradients>, "gradients rounded at random to four bits")
LOCOGYM_MODULE("qsgd", make<QuantisedGradients>, "gradients rounded at random to four bits")

}  // namespace locogym::strategies
