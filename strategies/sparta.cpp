// SPARTA: sparse parameter averaging, as implemented in EXO Gym.
//
// Rule: after each local step, a share p of θ is replaced by its mean over the nodes.
// Cost: one all-reduce of about 4pd bytes a step, in O(pd) time.
// Departures: all nodes draw the selection from the shared stream. EXO Gym broadcasts a mask of a byte
//   a weight, 50 times the payload at the default p.

#include <cmath>

#include "locogym/device.hpp"
#include "locogym/strategy.hpp"
#include "locogym/wire.hpp"

namespace locogym::strategies {
namespace {

class Sparta final : public CommunicationModule {
 public:
  explicit Sparta(Options& options)
      : share_(options.number("p", 0.005, Range::share(), "share of the weights averaged at each step")),
        selector_(options.choice("selector", "random", {"random", "sequential", "partitioned"},
                                 "each weight by chance; one shuffle in turn; or a new shuffle each cycle")),
        wire_(options) {
    options.search("p", SearchRange::logarithmic(0.002, 1));
  }

  void init_node(Node& node) override {
    if (selector_ != "random")
      order_ = node.state("order", at::zeros({node.flat_parameters().numel()}, at::kLong));
  }

  void communicate(Node& node) override {
    const at::Tensor weights = node.flat_parameters();
    const at::Tensor chosen = upload(
        at::tensor(selector_ == "random" ? by_chance(node) : in_turn(node), at::kLong), weights.device());
    const at::Tensor values = weights.index_select(0, chosen);
    wire_.average_keeping_error(node.comm(), values);
    weights.scatter_(0, chosen, values);
  }

 private:
  // The gaps between independent picks are geometric, so only the picks cost a draw.
  std::vector<int64_t> by_chance(Node& node) const {
    Random& random = node.shared_random();
    const double log_miss = std::log1p(-share_);
    const auto gap = [&] {
      return static_cast<int64_t>(std::min(std::log1p(-random.uniform()) / log_miss, 0x1p60));
    };
    const int64_t count = node.flat_parameters().numel();
    std::vector<int64_t> chosen;
    for (int64_t position = gap(); position < count; position += 1 + gap()) chosen.push_back(position);
    return chosen;
  }

  // Each tensor's shuffled indices are cut into chunks, the first few one longer, and used in turn.
  std::vector<int64_t> in_turn(Node& node) const {
    const bool reshuffles = selector_ == "partitioned";
    const auto cycle = static_cast<int64_t>(std::min(std::ceil(1 / share_), 0x1p60));
    std::vector<int64_t> chosen;
    for (const Parameter& parameter : node.parameters()) {
      const int64_t size = parameter.value.numel();
      if (size == 0) continue;
      const int64_t chunks = reshuffles ? std::min(cycle, size) : cycle;
      const int64_t turn = node.local_step() % chunks;
      if (reshuffles ? turn == 0 : node.local_step() == 0) {
        order_.narrow(0, parameter.offset, size)
            .copy_(node.shared_random().permutation(size).add_(parameter.offset));
      }
      const auto start_of = [&](int64_t chunk) {
        return order_.const_data_ptr<int64_t>() + parameter.offset + chunk * (size / chunks) +
               std::min(chunk, size % chunks);
      };
      chosen.insert(chosen.end(), start_of(turn), start_of(turn + 1));
    }
    return chosen;
  }

  double share_;
  std::string selector_;
  Wire wire_;
  at::Tensor order_;  // on the CPU
};

}  // namespace

LOCOGYM_STRATEGY("sparta", communicate_optimize<Sparta>,
                 "average a small random share of the weights at every step")
LOCOGYM_MODULE("sparta", make<Sparta>, "average a small random share of the weights")

}  // namespace locogym::strategies
