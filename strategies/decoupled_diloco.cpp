// "Decoupled DiLoCo for Resilient Distributed Pre-training", arXiv 2604.21428. It needs the live clock.
//
// Rule: tensors are dealt, largest first, into the lightest of H fragments. Learners never wait: they report
//   after each step, and overwrite a fragment whenever its update has arrived. Each step of the server takes
//   the next fragment. It waits for `quorum` reports, then for at most γ·(τ·step time − time to quorum − time
//   to synchronise), and pulls the fragment from those who reported. Δₘ = φ − θₘ weighs tokens²/steps since
//   learner m last received it, which is in proportion to those steps. An embedding takes the weighted mean.
//   Any other tensor takes the weighted mean of the lengths ‖Δₘ‖, and the direction of Σ wₘ·Δₘ/‖Δₘ‖. The
//   outer optimizer steps φ, which goes to all.
// Cost: for each step of the server, 4d/H bytes from each who reported and to each learner, and a few a step.
// Departures: a learner answers a pull between two steps. Its report counts only while it lags by fewer than
//   τ updates, so that they cannot pile up on the links. The quorum is at most the nodes that are up.
// Unverified: γ, and the outer optimizer's settings, which are DiLoCo's.

#include <fmt/format.h>

#include <set>

#include "locogym/live.hpp"
#include "locogym/outer_loop.hpp"

namespace locogym::strategies {
namespace {

class DecoupledDiloco final : public Strategy, public Server {
 public:
  explicit DecoupledDiloco(Options& options)
      : period_(options.positive("H", 24, "fragments, and so the server's steps a round")),
        quorum_(options.positive("quorum", 1, "K, the learners that the server waits for")),
        tau_(options.positive("tau", 2, "τ, the steps that an exchange may overlap")),
        gamma_(
            options.number("gamma", 0.5, Range::decay(), "γ, the share of the slack spent waiting for more")),
        outer_(outer_optimizer_spec(options, "sgd:lr=0.7,momentum=0.9,nesterov=true")),
        local_step_(options) {
    options.search("H", SearchRange::logarithmic(1, 64));
    options.search("quorum", SearchRange::logarithmic(1, 16));
  }

  void init_node(Node& node) override {
    local_step_.init_node(node);
    deal(node);
  }

  void init_server(Node& server) override {
    deal(server);
    for (auto& [index, fragment] : fragments_)
      fragment.optimizer = outer_.build(server, fmt::format("fragment{}", index), fragment.parameters);
    server.score(server.flat_parameters());
  }

  void step(Node& node) override {
    local_step_.step(node);
    const Communicator& comm = node.comm();
    const double now = node.now();
    for (const auto& [index, fragment] : fragments_) {
      ++*fragment.steps;
      const at::Tensor update = at::empty({fragment.size + 1});
      while (comm.recv_until(update, node.server(), now, kUpdateTag + index)) {
        fragment.overwrite(update);
        *fragment.steps = 0;
        newest_ = std::fmax(newest_, update[fragment.size].item<double>());
      }
    }
    const at::Tensor pull = at::empty({}, at::kInt);
    while (comm.recv_until(pull, node.server(), now, kPullTag)) {
      const Fragment& fragment = fragments_.at(pull.item<int>());
      comm.send(fragment.with(*fragment.steps), node.server(), kPulledTag);
    }
    comm.send(at::tensor({now - step_began_, newest_}, at::kDouble), node.server(), kReportTag);
  }

  void zero_grad(Node& node) override {
    Strategy::zero_grad(node);
    step_began_ = node.now();
  }

  void serve(Node& server) override {
    const std::set<int> learners = gather_reports(server);
    const auto due = fragments_.find(static_cast<int>(server.local_step() % period_));
    if (due == fragments_.end()) return;
    const auto& [index, fragment] = *due;

    const double pulled_at = server.now();
    const at::Tensor pulled = pull(server, learners, index);
    seconds_to_synchronise_ = server.now() - pulled_at;
    if (!pulled.defined() || pulled.select(1, fragment.size).sum().item<double>() == 0) return;
    const at::Tensor anchor = fragment.with(++updates_);
    const at::Tensor weights = anchor.narrow(0, 0, fragment.size);
    fragment.optimizer->step(
        weights,
        merge(fragment, weights - pulled.narrow(1, 0, fragment.size), pulled.select(1, fragment.size)), 1);
    fragment.overwrite(anchor);
    server.score(server.flat_parameters());
    for (const int learner : server.nodes_up()) server.comm().send(anchor, learner, kUpdateTag + index);
  }

 private:
  enum Tag : uint8_t { kReportTag, kPullTag, kPulledTag, kUpdateTag };

  struct Fragment {
    std::vector<Parameter> parameters;
    int64_t size = 0;
    int64_t* steps = nullptr;  // a learner's, since it last received the fragment
    std::unique_ptr<Optimizer> optimizer;

    // Its weights, and then that number.
    [[nodiscard]] at::Tensor with(int64_t number) const {
      std::vector<at::Tensor> parts;
      for (const Parameter& parameter : parameters) parts.push_back(parameter.value.flatten());
      parts.push_back(at::full({1}, number, parts.front().options()));
      return at::cat(parts);
    }

    void overwrite(const at::Tensor& message) const {
      const auto parts = message.narrow(0, 0, size).split_with_sizes(sizes_of(parameters));
      for (size_t i = 0; i < parts.size(); ++i) parameters[i].value.view({-1}).copy_(parts[i]);
    }
  };

  void deal(Node& node) {
    std::vector<Parameter> tensors(node.parameters().begin(), node.parameters().end());
    std::ranges::stable_sort(tensors, std::greater(),
                             [](const Parameter& each) { return each.value.numel(); });
    std::vector<int64_t> loads(std::min<size_t>(period_, tensors.size()));
    for (const Parameter& tensor : tensors) {
      const auto index = static_cast<int>(std::ranges::min_element(loads) - loads.begin());
      Fragment& fragment = fragments_[index];
      fragment.parameters.push_back(tensor);
      fragment.size = loads[index] += tensor.value.numel();
      fragment.steps = &node.counter(fmt::format("fragment{}.steps", index));
    }
  }

  std::set<int> gather_reports(Node& server) const {
    const auto most_lag = static_cast<double>(std::min<size_t>(tau_, fragments_.size()) - 1);
    const double began = server.now();
    const at::Tensor report = at::empty({2}, at::kDouble);  // a step's seconds, and its newest update
    std::set<int> learners;
    double deadline = kNever;
    while (const auto learner = server.comm().recv_until(report, kAnySource, deadline, kReportTag)) {
      if (static_cast<double>(updates_) - report[1].item<double>() > most_lag) continue;
      learners.insert(*learner);
      const size_t up = server.nodes_up().size();
      const double slack = tau_ * report[0].item<double>() - (server.now() - began) - seconds_to_synchronise_;
      if (deadline == kNever && learners.size() >= std::min<size_t>(quorum_, up))
        deadline = server.now() + gamma_ * std::max(0.0, slack);
      if (learners.size() >= up) deadline = server.now();
    }
    return learners;
  }

  // [learners that answered, size + 1]; undefined if none did.
  at::Tensor pull(Node& server, const std::set<int>& learners, int index) const {
    std::vector<Work> answers;
    for (const int learner : learners) {
      server.comm().send(at::scalar_tensor(index, at::kInt), learner, kPullTag);
      answers.push_back(
          server.comm().start_recv(at::empty({fragments_.at(index).size + 1}), learner, kPulledTag));
    }
    std::vector<at::Tensor> rows;
    for (Work& answer : answers) {
      try {
        rows.push_back(answer.wait());
      } catch (const PeerLost&) {  // NOLINT(bugprone-empty-catch): the others are enough
      }
    }
    return rows.empty() ? at::Tensor() : at::stack(rows);
  }

  static at::Tensor merge(const Fragment& fragment, const at::Tensor& deltas, const at::Tensor& steps) {
    const at::Tensor w = (steps / steps.sum()).unsqueeze(1);
    std::vector<at::Tensor> parts = deltas.split_with_sizes(sizes_of(fragment.parameters), 1);
    for (size_t i = 0; i < parts.size(); ++i) {
      const at::Tensor lengths = at::linalg_vector_norm(parts[i], 2, 1, /*keepdim=*/true);
      const at::Tensor direction = (w * parts[i] / lengths.clamp_min(1e-30)).sum(0);
      parts[i] = fragment.parameters[i].role == Role::embedding
                     ? (w * parts[i]).sum(0)
                     : (w * lengths).sum() * (direction / direction.norm().clamp_min(1e-30));
    }
    return at::cat(parts);
  }

  int period_;
  int quorum_;
  int tau_;
  double gamma_;
  OptimSpec outer_;
  LocalStep local_step_;
  std::map<int, Fragment> fragments_;  // by index; one that got no tensor is left out

  double step_began_ = 0;
  double newest_ =
      NAN;  // the number of a learner's newest update; NaN, and so never lagging, before its first

  int64_t updates_ = 0;
  double seconds_to_synchronise_ = 0;
};

}  // namespace

LOCOGYM_STRATEGY("decoupled-diloco", make<DecoupledDiloco>,
                 "learners that never wait, and a server that merges a fragment at a time (live clock)")

}  // namespace locogym::strategies
