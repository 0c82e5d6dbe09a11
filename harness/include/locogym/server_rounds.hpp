#pragma once

// What the methods with a parameter server share. They need the live clock.

#include <map>

#include "locogym/live.hpp"
#include "locogym/wire.hpp"

namespace locogym {

// A worker takes H local steps from its server's weights φ, sends Δ = φ − θ, and waits for the next φ. One
// that returns from a failure fetches φ. A method adds serve(), from the protected calls.
//
// It reads H, `wire` and the options of LocalStep, and uses the tags below kFirstFreeTag.
class ServerRounds : public Strategy, public Server, public Rejoiner {
 public:
  ServerRounds(Options& options, int default_period);

  void init_node(Node& node) override;
  void step(Node& node) override;
  void rejoin(Node& node) override;
  void init_server(Node& server) override;

 protected:
  static constexpr int kChangeTag = 0;
  static constexpr int kWeightsTag = 1;
  static constexpr int kFirstFreeTag = 4;

  struct Arrival {
    int sender = 0;
    at::Tensor delta;
    int64_t staleness = 0;  // the updates since the sender was given its weights
  };

  [[nodiscard]] const Wire& wire() const { return wire_; }

  // For the worker.
  [[nodiscard]] int server_of(Node& node) const {
    return serves_regions() ? node.regional_server() : node.server();
  }
  [[nodiscard]] int period() const { return period_; }
  // After each local step. `taken` counts the round's.
  virtual bool ends_round(Node& /*node*/, int64_t taken) { return taken == period_; }

  // For the server, whose φ is flat_parameters(). The next Δ to arrive, or none at the deadline. Meanwhile it
  // answers fetches.
  std::optional<Arrival> next_arrival(Node& server, double deadline = kNever);
  // φ has changed. The main server's is what is scored.
  void note_update(Node& server);
  // Sends φ to all whose Δ has come since the last call, and returns them.
  std::vector<int> reply(Node& server);
  // A returning worker has been given φ.
  virtual void on_fetch(Node& /*server*/, int /*worker*/) {}

 private:
  int period_;
  LocalStep local_step_;
  Wire wire_;
  at::Tensor start_;  // of the round
  int64_t taken_ = 0;

  std::array<Work, 2> inbox_;  // a Δ, and a fetch
  std::vector<int> unanswered_;
  int64_t updates_ = 0;
  std::map<int, int64_t> given_at_;  // by worker: updates_ when it last got φ
};

// The outer step of "Asynchronous Local-SGD Training for Language Modeling", arXiv 2401.09135. Momentum takes
// in the mean of B arrivals at once. Each arrival does S ← S + Δ, and then
//   every Bth:  m ← βm + S/B;  φ ← φ − η((1 − cB + c)·βm + Δ/B);  S ← 0
//   otherwise:  φ ← φ − η(c·βm + Δ/B)
class DelayedNesterov {
 public:
  struct Settings {
    double lr;
    double momentum;
    int buffer;
  };

  // Reads lr, momentum, buffer and c under `key`.
  DelayedNesterov(Options& options, std::string_view key, const Settings& defaults);

  void step(const at::Tensor& weights, const at::Tensor& delta);

 private:
  Settings settings_{};
  double c_ = 0;
  int64_t arrivals_ = 0;
  at::Tensor sum_;
  at::Tensor momentum_;
};

}  // namespace locogym
