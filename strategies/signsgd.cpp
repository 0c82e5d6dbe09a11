// "signSGD with Majority Vote is Communication Efficient and Fault Tolerant", arXiv 1810.05291.
//
// Rule: m ← βm + (1 − β)g;  V = sign(Σ sign(m));  θ ← θ − lr·(V + weight_decay·θ).
// Cost: d/8 bytes up and d/8 down, as an all-to-all and an unequal all-gather. With ties=zero, a piece
//   that holds a zero or a tie takes two bits a value; at an even node count most pieces down do.
//   A piece's length then depends on its values, so a GPU is waited for once a piece.
// Departures: each node counts the votes of one slice, in place of a server. The authors' code rounds zeros
//   and ties up to +1. That is ties=plus, and not the default, since it pushes every weight the same way.

#include "locogym/codecs.hpp"
#include "locogym/strategy.hpp"

namespace locogym::strategies {
namespace {

Sign::Zeros read_ties(Options& options) {
  const std::string ties = options.choice("ties", "zero", {"zero", "coin", "plus"},
                                          "zeros and ties count as 0, as a coin decides, or as +1");
  if (ties == "zero") return Sign::Zeros::keep;
  return ties == "coin" ? Sign::Zeros::coin : Sign::Zeros::plus;
}

class SignSgd final : public Strategy {
 public:
  explicit SignSgd(Options& options)
      : lr_(options.number("lr", 1e-3, Range::at_least(0), "learning rate")),
        beta_(options.number("momentum", 0.9, Range::decay(), "β; 0 is plain signSGD")),
        weight_decay_(options.number("weight_decay", 0, Range::at_least(0), "weight decay")),
        codec_(read_ties(options)),
        schedule_(options) {
    options.search("lr", SearchRange::logarithmic(2e-4, 2e-2));
    options.search("momentum", SearchRange::linear(0, 0.99));
    options.search("ties", SearchRange::among({"zero", "coin"}));
  }

  void init_node(Node& node) override {
    momentum_ = node.state("momentum", at::zeros_like(node.flat_parameters()));
    const int64_t count = momentum_.numel();
    const int64_t slice = 8 * ((packed_size(count, 1) + node.num_nodes() - 1) / node.num_nodes());
    for (int rank = 0; rank < node.num_nodes(); ++rank)
      slices_.push_back(std::clamp<int64_t>(count - rank * slice, 0, slice));
  }

  void step(Node& node) override {
    momentum_.lerp_(node.flat_gradients(), 1 - beta_);
    std::vector<at::Tensor> votes;
    for (const at::Tensor& slice : momentum_.split_with_sizes(slices_))
      votes.push_back(codec_.encode(slice, node.random()));
    votes = node.comm().all_to_all(votes);

    const at::Tensor tally = at::zeros({slices_[node.rank()]}, momentum_.options());
    for (const at::Tensor& vote : votes) codec_.add_decoded(vote, tally, 1);
    const std::vector<at::Tensor> verdicts =
        node.comm().all_gather_unequal(codec_.encode(tally, node.random()));

    const double lr = lr_ * schedule_.factor(node);
    if (weight_decay_ != 0) node.flat_parameters().mul_(1 - lr * weight_decay_);
    const std::vector<at::Tensor> weights = node.flat_parameters().split_with_sizes(slices_);
    for (size_t i = 0; i < weights.size(); ++i) codec_.add_decoded(verdicts[i], weights[i], -lr);
    node.report_learning_rate(lr);
  }

 private:
  double lr_;
  double beta_;
  double weight_decay_;
  Sign codec_;
  Schedule schedule_;
  at::Tensor momentum_;
  std::vector<int64_t> slices_;  // the sizes, in whole bytes of votes, that the nodes count
};

}  // namespace

LOCOGYM_STRATEGY("signsgd", make<SignSgd>, "a majority vote on the sign of each gradient")

}  // namespace locogym::strategies
