// "HALoS: Hierarchical Asynchronous Local SGD over Slow Networks", arXiv 2506.04531, as in utnslab/halos. It
// needs the live clock.
//
// Rule: workers take rounds of H steps with their region's server, which applies delayed Nesterov to each Δ.
//   After K arrivals it sends the global server its displacement since the last merge, and carries on. That
//   one applies delayed Nesterov and replies with its Φ. The region then merges: φ ← (1 − α)·φ + α·Φ.
// Cost: 4d bytes each way a worker and round, and as much between servers for every K of those.
// Departures: every worker takes H steps, whatever its speed. A region merges at the first arrival after the
//   reply. The global server's weights are scored.

#include "locogym/server_rounds.hpp"

namespace locogym::strategies {
namespace {

class Halos final : public ServerRounds {
 public:
  explicit Halos(Options& options)
      : ServerRounds(options, /*default_period=*/8),
        regional_(options, "regional", {.lr = 3.2, .momentum = 0.9, .buffer = 16}),
        global_(options, "global", {.lr = 0.3, .momentum = 0.5, .buffer = 2}),
        arrivals_a_merge_(options.positive("K", 32, "arrivals before a region reports")),
        alpha_(
            options.number("alpha", 0.25, Range::between(0, 1), "weight of the global weights in a merge")) {
    options.search("K", SearchRange::logarithmic(1, 64));
    options.search("alpha", SearchRange::linear(0.05, 1));
  }

  [[nodiscard]] bool serves_regions() const override { return true; }

  void init_server(Node& server) override {
    ServerRounds::init_server(server);
    merged_ = server.flat_parameters().clone();
  }

  void serve(Node& server) override {
    const at::Tensor weights = server.flat_parameters();
    const bool is_global = server.rank() == server.server();
    const Arrival arrival = *next_arrival(server);
    if (!is_global) merge_if_answered(weights);
    (is_global ? global_ : regional_).step(weights, arrival.delta);
    note_update(server);
    reply(server);
    if (is_global || ++arrivals_ != arrivals_a_merge_) return;
    server.comm().send(wire().pack(merged_ - weights), server.server(), kChangeTag);
    answer_ = server.comm().start_recv(wire().message_like(weights), server.server(), kWeightsTag);
  }

 private:
  void merge_if_answered(const at::Tensor& weights) {
    if (!answer_.pending() || !answer_.done()) return;
    merged_.copy_(weights.lerp_(wire().unpack(answer_.wait()), alpha_));
    arrivals_ = 0;
  }

  DelayedNesterov regional_;
  DelayedNesterov global_;
  int arrivals_a_merge_;
  double alpha_;
  at::Tensor merged_;  // a region's weights after its last merge
  int arrivals_ = 0;   // since then
  Work answer_;
};

}  // namespace

LOCOGYM_STRATEGY("halos", make<Halos>, "asynchronous servers in each region, under a global one (live clock)")

}  // namespace locogym::strategies
