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
  }

  void step(Node& node) override {
    momentum_.lerp_(node.flat_gradients(), 1 - beta_);
    Communicator voters = node.comm();
    const at::Tensor tally = count_votes(node, voters);
    const at::Tensor direction = at::empty_like(momentum_);
    voters.start_all_gather_unequal(codec_.encode(tally, node.random()))
        .wait_pieces_folded(direction, std::bind_front(&SignSgd::read_verdicts, this, std::cref(voters)));

    const double lr = lr_ * schedule_.factor(node);
    if (weight_decay_ != 0) node.flat_parameters().mul_(1 - lr * weight_decay_);
    node.flat_parameters().add_(direction, -lr);
    node.report_learning_rate(lr);
  }

 private:
  // In whole bytes of votes. The last slices are shorter, or empty.
  [[nodiscard]] int64_t slice_length(const Communicator& voters) const {
    return 8 * ((packed_size(momentum_.numel(), 1) + voters.size() - 1) / voters.size());
  }
  [[nodiscard]] at::Tensor slice_of(const at::Tensor& values, const Communicator& voters, int rank) const {
    return values.slice(0, rank * slice_length(voters), (rank + 1) * slice_length(voters));
  }

  void read_verdicts(const Communicator& voters, const std::vector<at::Tensor>& verdicts,
                     const at::Tensor& direction) const {
    direction.zero_();
    const std::vector<int> counters = voters.took_part();  // the slice of one that has just failed rests
    for (size_t i = 0; i < counters.size(); ++i)
      codec_.add_decoded(verdicts[i], slice_of(direction, voters, counters[i]), 1);
  }

  // Of this node's slice. Nodes that are down leave `voters`.
  at::Tensor count_votes(Node& node, Communicator& voters) const {
    while (true) {
      try {
        const JoinedPieces votes = voters.all_to_all_joined(
            codec_.encode_slices(momentum_, slice_length(voters), voters.size(), node.random()));
        return codec_.sum_of_decoded(votes, slice_of(momentum_, voters, voters.rank()).numel());
      } catch (const PeerLost& loss) {
        voters = voters.without(loss.absent());
      }
    }
  }

  double lr_;
  double beta_;
  double weight_decay_;
  Sign codec_;
  Schedule schedule_;
  at::Tensor momentum_;
};

}  // namespace

LOCOGYM_STRATEGY("signsgd", make<SignSgd>, "a majority vote on the sign of each gradient")

}  // namespace locogym::strategies
