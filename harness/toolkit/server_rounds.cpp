#include "locogym/server_rounds.hpp"

#include <fmt/format.h>

namespace locogym {
namespace {

constexpr int kFetchTag = 2;
constexpr int kFetchedTag = 3;

at::Tensor no_bytes() { return at::empty({0}, at::kByte); }

}  // namespace

ServerRounds::ServerRounds(Options& options, int default_period)
    : period_(options.positive("H", default_period, "local steps a round")),
      local_step_(options),
      wire_(options) {
  options.search("H", SearchRange::logarithmic(1, 64));
}

void ServerRounds::init_node(Node& node) {
  local_step_.init_node(node);
  start_ = node.state("start", node.flat_parameters());
}

void ServerRounds::step(Node& node) {
  local_step_.step(node);
  if (!ends_round(node, ++taken_)) return;
  node.comm().send(wire_.pack(start_.sub_(node.flat_parameters())), server_of(node), kChangeTag);
  wire_.recv(node.comm(), start_, server_of(node), kWeightsTag);
  node.flat_parameters().copy_(start_);
  taken_ = 0;
}

void ServerRounds::rejoin(Node& node) {
  node.comm().send(no_bytes(), server_of(node), kFetchTag);
  wire_.recv(node.comm(), start_, server_of(node), kFetchedTag);
  node.flat_parameters().copy_(start_);
  // The answer to the last Δ of its former life may have come first.
  static_cast<void>(
      node.comm().recv_until(wire_.message_like(start_), server_of(node), node.now(), kWeightsTag));
}

void ServerRounds::init_server(Node& server) {
  if (server.rank() == server.server()) server.score(server.flat_parameters());
}

std::optional<ServerRounds::Arrival> ServerRounds::next_arrival(Node& server, double deadline) {
  const Communicator& comm = server.comm();
  auto& [change, fetch] = inbox_;
  while (true) {
    if (!change.pending())
      change = comm.start_recv(wire_.message_like(server.flat_parameters()), kAnySource, kChangeTag);
    if (!fetch.pending()) fetch = comm.start_recv(no_bytes(), kAnySource, kFetchTag);
    const std::optional<size_t> first = wait_any(inbox_, deadline);
    if (!first) return std::nullopt;
    const at::Tensor message = inbox_[*first].wait();
    const int sender = inbox_[*first].source();
    if (&inbox_[*first] == &change) {
      unanswered_.push_back(sender);
      return Arrival{sender, wire_.unpack(message), updates_ - given_at_[sender]};
    }
    std::erase(unanswered_, sender);
    comm.send(wire_.pack(server.flat_parameters()), sender, kFetchedTag);
    given_at_[sender] = updates_;
    on_fetch(server, sender);
  }
}

void ServerRounds::note_update(Node& server) {
  ++updates_;
  if (server.rank() == server.server()) server.score(server.flat_parameters());
}

std::vector<int> ServerRounds::reply(Node& server) {
  const at::Tensor weights = wire_.pack(server.flat_parameters());
  for (const int worker : unanswered_) {
    server.comm().send(weights, worker, kWeightsTag);
    given_at_[worker] = updates_;
  }
  return std::exchange(unanswered_, {});
}

DelayedNesterov::DelayedNesterov(Options& options, std::string_view key, const Settings& defaults) {
  Options own = options.group(key);
  settings_ = {own.number("lr", defaults.lr, Range::at_least(0), "η, the rate; an arrival's is η/B"),
               own.number("momentum", defaults.momentum, Range::decay(), "β"),
               own.positive("buffer", defaults.buffer, "B, the arrivals between changes of the momentum")};
  c_ = own.number("c", 0, Range::between(0, 1), "share of the momentum that each arrival applies");
  if (c_ * settings_.buffer > 1)
    own.refuse("c", fmt::format("must be at most 1/buffer, {:g}", 1.0 / settings_.buffer));
  own.search("lr", SearchRange::logarithmic(0.1, 8));
  own.search("momentum", SearchRange::linear(0, 0.95));
  own.search("buffer", SearchRange::logarithmic(1, 64));
}

void DelayedNesterov::step(const at::Tensor& weights, const at::Tensor& delta) {
  const auto [lr, beta, buffer] = settings_;
  if (!sum_.defined()) {
    sum_ = at::zeros_like(weights);
    momentum_ = at::zeros_like(weights);
  }
  sum_.add_(delta);
  double share = c_;
  if (++arrivals_ % buffer == 0) {
    momentum_.mul_(beta).add_(sum_, 1.0 / buffer);
    sum_.zero_();
    share = 1 - c_ * buffer + c_;
  }
  if (share != 0) weights.add_(momentum_, -lr * share * beta);
  weights.add_(delta, -lr / buffer);
}

}  // namespace locogym
