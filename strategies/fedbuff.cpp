// "Federated Learning with Buffered Asynchronous Aggregation", arXiv 2106.06639, as in FLSim. It needs the
// live clock.
//
// Rule: a worker takes H steps from the server's φ, sends Δ = φ − θ, and restarts from φ as it then is. The
//   server sums K arrivals, each times (1 + staleness)^−a, and its optimizer steps φ on the sum. Staleness
//   counts the server's steps since the worker got its weights.
// Cost: 4d bytes each way a worker and round.
// Departures: every node works all the time, and keeps its optimizer's state. The default outer rate, 1/K,
//   gives the paper's mean; FLSim divides by the sum of the weights.

#include <fmt/format.h>

#include <cmath>

#include "locogym/outer_loop.hpp"
#include "locogym/server_rounds.hpp"

namespace locogym::strategies {
namespace {

class FedBuff final : public ServerRounds {
 public:
  explicit FedBuff(Options& options)
      : ServerRounds(options, /*default_period=*/10),
        buffer_(options.positive("K", 10, "arrivals a step of the server")),
        exponent_(options.number("staleness_exponent", 0, Range::at_least(0), "a; 0 weighs all alike")),
        outer_(outer_optimizer_spec(options, fmt::format("sgd:lr={}", 1.0 / buffer_))) {
    options.search("K", SearchRange::logarithmic(1, 32));
    options.search("staleness_exponent", SearchRange::linear(0, 2));
    if (outer_.name == "sgd") options.search("outer_optimizer.lr", SearchRange::logarithmic(0.03, 3));
  }

  void init_server(Node& server) override {
    ServerRounds::init_server(server);
    sum_ = at::zeros_like(server.flat_parameters());
    optimizer_ = outer_.build(server, "outer_optimizer", server.parameters());
  }

  void serve(Node& server) override {
    const Arrival arrival = *next_arrival(server);
    sum_.add_(arrival.delta, std::pow(1 + static_cast<double>(arrival.staleness), -exponent_));
    if (++arrivals_ % buffer_ == 0) {
      optimizer_->step(server.flat_parameters(), sum_, 1);
      sum_.zero_();
      note_update(server);
    }
    reply(server);
  }

 private:
  int buffer_;
  double exponent_;
  OptimSpec outer_;
  std::unique_ptr<Optimizer> optimizer_;
  at::Tensor sum_;
  int64_t arrivals_ = 0;
};

}  // namespace

LOCOGYM_STRATEGY("fedbuff", make<FedBuff>,
                 "a server that steps once for every K rounds that arrive (live clock)")

}  // namespace locogym::strategies
