// "Asynchronous Local-SGD Training for Language Modeling", arXiv 2401.09135. It needs the live clock.
//
// Rule: a worker takes H steps from the server's φ, sends Δ = φ − θ, and restarts from the reply. The server
//   takes a step of delayed Nesterov on each arrival. With `grace`, workers that finish within it of the
//   first restart together, after the last of them. With `dynamic`, worker i takes ⌈H·speedᵢ/fastest⌉ steps.
// Cost: 4d bytes each way a worker and round. With either option, 8 more each way.
// Departures: the paper's server knows the speeds. Here each worker reports its pace after the first step of
// a
//   round, so its first round has H steps, and the server waits only for those that it expects within the
//   grace. As in utnslab/halos, whose settings for 16 workers are the defaults, the inner optimizer's state
//   persists and Δ is not scaled.

#include <cmath>
#include <set>

#include "locogym/server_rounds.hpp"

namespace locogym::strategies {
namespace {

class AsyncDiloco final : public ServerRounds {
 public:
  explicit AsyncDiloco(Options& options)
      : ServerRounds(options, /*default_period=*/32),
        outer_(options, "outer", {.lr = 1.6, .momentum = 0.9, .buffer = 32}),
        grace_(
            options.number("grace", 0, Range::at_least(0), "seconds within which workers restart together")),
        is_dynamic_(options.flag("dynamic", false, "give slower workers fewer steps a round")),
        steps_(period()) {}

  void zero_grad(Node& node) override {
    ServerRounds::zero_grad(node);
    step_began_ = node.now();
  }

  void init_server(Node& server) override {
    ServerRounds::init_server(server);
    workers_.resize(server.num_nodes(), {.steps = period()});
  }

  void serve(Node& server) override {
    std::optional<Arrival> arrival = next_arrival(server);
    if (is_timed()) hear_paces(server);
    const double deadline = server.now() + grace_;
    std::set<int> expected = finishing_soon_after(server, arrival->sender);
    for (; arrival; arrival = expected.empty() ? std::nullopt : next_arrival(server, deadline)) {
      outer_.step(server.flat_parameters(), arrival->delta);
      note_update(server);
      expected.erase(arrival->sender);
    }
    for (const int worker : reply(server)) begin_round(server, worker);
  }

 private:
  static constexpr int kPaceTag = kFirstFreeTag;
  static constexpr int kStepsTag = kFirstFreeTag + 1;

  // As the server knows it.
  struct Worker {
    double began = 0;
    int64_t steps = 0;
    double pace = NAN;  // seconds a step

    [[nodiscard]] double finish() const { return began + static_cast<double>(steps) * pace; }
  };

  [[nodiscard]] bool is_timed() const { return grace_ > 0 || is_dynamic_; }

  bool ends_round(Node& node, int64_t taken) override {
    seconds_timed_ += node.now() - step_began_;
    ++steps_timed_;
    if (is_timed() && taken == 1) {
      const double pace = std::exchange(seconds_timed_, 0) / std::exchange(steps_timed_, 0);
      node.comm().send(at::scalar_tensor(pace, at::kDouble), node.server(), kPaceTag);
      const at::Tensor steps = at::empty({}, at::kLong);
      while (node.comm().recv_until(steps, node.server(), node.now(), kStepsTag))
        steps_ = steps.item<int64_t>();
    }
    return taken >= steps_;
  }

  void hear_paces(Node& server) {
    const at::Tensor pace = at::empty({}, at::kDouble);
    while (const auto sender = server.comm().recv_until(pace, kAnySource, server.now(), kPaceTag))
      workers_[*sender].pace = pace.item<double>();
  }

  // With those whose pace is not known yet, but not those that are long overdue.
  [[nodiscard]] std::set<int> finishing_soon_after(Node& server, int first) const {
    std::set<int> soon;
    if (grace_ == 0) return soon;
    const double finish = workers_[first].finish();
    for (const int rank : server.nodes_up()) {
      const double gap = std::abs(workers_[rank].finish() - finish);
      if (std::isnan(gap) || gap <= grace_ + 1e-9 * finish) soon.insert(rank);
    }
    return soon;
  }

  void begin_round(Node& server, int rank) {
    if (!is_timed()) return;
    Worker& worker = workers_[rank];
    double fastest = worker.pace;
    for (const int other : server.nodes_up()) fastest = std::fmin(fastest, workers_[other].pace);
    const double share = is_dynamic_ && worker.pace > 0 ? fastest / worker.pace : 1;
    worker.began = server.now();
    worker.steps = std::max<int64_t>(1, std::llround(std::ceil(period() * share - 1e-6)));
    server.comm().send(at::scalar_tensor(worker.steps, at::kLong), rank, kStepsTag);
  }

  void on_fetch(Node& server, int worker) override { begin_round(server, worker); }

  DelayedNesterov outer_;
  double grace_;
  bool is_dynamic_;
  int64_t steps_;  // of this worker's round
  double step_began_ = 0;
  double seconds_timed_ = 0;  // since its last report
  int steps_timed_ = 0;
  std::vector<Worker> workers_;
};

}  // namespace

LOCOGYM_STRATEGY("async-diloco", make<AsyncDiloco>,
                 "a server that takes each worker's round as it arrives (live clock)")

}  // namespace locogym::strategies
