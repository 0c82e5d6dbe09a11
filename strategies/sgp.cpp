// "Stochastic Gradient Push for Distributed Deep Learning", arXiv 1811.10792.
//
// Rule: a node holds x and a scalar w, at first 1, and its weights are x/w. The local step moves x. It then
//   keeps half of (x, w), sends half to rank + 2^(t mod ⌈log₂N⌉), and adds what arrives.
// Cost: one message of 4d + 4 bytes a node and step.
// Departures: only with failures, since w otherwise stays 1. Nothing goes to or is awaited from a node that
//   is down. Failures drain w, which would lengthen every step, so after each it moves a quarter of the way
//   back to 1, and x with it.

#include <bit>

#include "locogym/strategy.hpp"
#include "locogym/wire.hpp"

namespace locogym::strategies {
namespace {

class Sgp final : public Strategy {
 public:
  explicit Sgp(Options& options) : local_step_(options), wire_(options) {}

  void init_node(Node& node) override {
    local_step_.init_node(node);
    w_ = node.state("w", at::ones({1}, node.flat_parameters().options()));
  }

  void step(Node& node) override {
    const at::Tensor x = node.flat_parameters().mul_(w_);
    local_step_.step(node);
    const at::Tensor both = at::cat({x, w_});
    if (node.num_nodes() > 1) push(node, both);
    w_.copy_(both.narrow(0, x.numel(), 1));
    x.copy_(both.narrow(0, 0, x.numel())).div_(w_);
    w_.mul_(0.75).add_(0.25);
  }

 private:
  // What the wire rounds away stays with the sender, and w travels exactly.
  void push(Node& node, const at::Tensor& both) const {
    const int nodes = node.num_nodes();
    const int hop = 1 << (node.local_step() % std::bit_width(static_cast<unsigned>(nodes - 1)));
    const int to = (node.rank() + hop) % nodes;
    const int from = (node.rank() + nodes - hop) % nodes;
    // The tag keeps a message from before its sender's failure from passing for a later one.
    const auto tag = static_cast<int>(node.local_step() % INT32_MAX);
    if (node.is_in_step(to)) {
      const at::Tensor half = wire_.pack(both * 0.5, /*exact=*/1);
      node.comm().send(half, to, tag);
      both.sub_(wire_.unpack(half, 1));
    }
    try {
      if (node.is_in_step(from))
        both.add_(wire_.unpack(node.comm().start_recv(wire_.message_like(both, 1), from, tag).wait(), 1));
    } catch (const PeerLost&) {  // NOLINT(bugprone-empty-catch): its share is lost with it
    }
  }

  LocalStep local_step_;
  Wire wire_;
  at::Tensor w_;
};

}  // namespace

LOCOGYM_STRATEGY("sgp", make<Sgp>, "push half of the weights to one peer at every step")

}  // namespace locogym::strategies
