// "Decoupled DiLoCo for Resilient Distributed Pre-training", arXiv 2604.21428. It needs the live clock.
//
// Rule: tensors are dealt, largest first, into the lightest of H fragments. Learners never wait: they report
//   after each step, and overwrite a fragment whenever its update has arrived. Each step of the server calls
//   for the next fragment. It waits for `quorum` learners, then for at most γ·(τ·step time − time to quorum −
//   time to synchronise), and takes the fragment from those. Δₘ = φ − θₘ weighs tokens²/steps since learner m
//   last received it, which is in proportion to those steps. An embedding takes the weighted mean. Any other
//   tensor takes the weighted mean of the lengths ‖Δₘ‖, and the direction of Σ wₘ·Δₘ/‖Δₘ‖. The outer
//   optimizer steps φ, which goes to all.
// Cost: for each step of the server, 4d/H bytes to each learner and from each who answers, and a few a step.
// Departures: a learner cannot be pulled from in mid-step, so it sends the newest fragment that was called
//   for with its report, and one that comes late is dropped. It holds back while it lags by τ updates, so
//   that they cannot pile up on the links. The quorum is at most the learners at work. If no answer has
//   a step in it, there is no update.
// Unverified: γ, and the outer optimizer's settings, which are DiLoCo's.

#include <fmt/format.h>

#include <map>

#include "locogym/fragment.hpp"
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
        local_step_(options),
        wire_(options) {
    options.search("H", SearchRange::logarithmic(1, 64));
    options.search("quorum", SearchRange::logarithmic(1, 16));
  }

  void init_node(Node& node) override {
    local_step_.init_node(node);
    fragments_ = balanced_fragments(node, period_);
    for (int index = 0; index < std::ssize(fragments_); ++index) steps_of(node, index) = 0;
  }

  void init_server(Node& server) override {
    fragments_ = balanced_fragments(server, period_);
    for (const Fragment& fragment : fragments_)
      optimizers_.push_back(
          outer_.build(server, fmt::format("fragment{}", optimizers_.size()), fragment.parameters()));
    server.score(server.flat_parameters());
  }

  void step(Node& node) override {
    local_step_.step(node);
    const Communicator& comm = node.comm();
    const double now = node.now();
    for (int index = 0; index < std::ssize(fragments_); ++index) {
      ++steps_of(node, index);
      const at::Tensor message = room_for(fragments_[index]);
      while (comm.recv_until(message, node.server(), now, kUpdateTag + index)) {
        const at::Tensor update = wire_.unpack(message, 1);
        fragments_[index].overwrite(update.slice(0, 0, -1));
        steps_of(node, index) = 0;
        newest_ = std::fmax(newest_, update[-1].item<double>());
      }
    }
    while (comm.recv_until(call_, node.server(), now, kCallTag)) continue;
    const auto turn = call_[0].item<int64_t>();
    const auto most_lag = static_cast<double>(std::min<size_t>(tau_, fragments_.size()) - 1);
    const bool is_lagging = call_[1].item<double>() - newest_ > most_lag;
    const bool answers = !is_lagging && std::exchange(answered_, turn) != turn;
    const bool is_last = node.local_step() + 1 == node.max_steps();
    comm.send(
        at::tensor({now - step_began_, static_cast<double>(turn), answers ? 1.0 : 0.0, is_last ? 1.0 : 0.0},
                   at::kDouble),
        node.server(), kReportTag);
    if (const Fragment* due = answers ? due_in(turn) : nullptr)
      comm.send(message_of(due->weights(), steps_of(node, turn % period_)), node.server(), tag_of(turn));
  }

  void zero_grad(Node& node) override {
    Strategy::zero_grad(node);
    step_began_ = node.now();
  }

  void serve(Node& server) override {
    std::map<int, Work> answers = gather_answers(server);
    const Fragment* due = due_in(server.local_step());
    if (due == nullptr) return;
    const auto index = static_cast<int>(server.local_step() % period_);

    const double gathered_at = server.now();
    const at::Tensor pulled = await_fragments(answers);
    seconds_to_synchronise_ = server.now() - gathered_at;
    if (!pulled.defined() || pulled.select(1, -1).sum().item<double>() == 0) return;
    const at::Tensor weights = due->weights();
    optimizers_[index]->step(weights, merge(*due, weights - pulled.slice(1, 0, -1), pulled.select(1, -1)), 1);
    due->overwrite(weights);
    server.score(server.flat_parameters());
    const at::Tensor update = message_of(weights, ++updates_);
    for (const int learner : server.nodes_up()) server.comm().send(update, learner, kUpdateTag + index);
  }

 private:
  enum Tag : uint8_t { kCallTag, kReportTag, kUpdateTag };

  // A fragment travels with one number after its weights: a learner's steps, or the update's own.
  [[nodiscard]] at::Tensor message_of(const at::Tensor& weights, int64_t number) const {
    return wire_.pack(at::cat({weights, at::full({1}, number, weights.options())}), /*exact=*/1);
  }
  [[nodiscard]] at::Tensor room_for(const Fragment& fragment) const {
    return wire_.message_like(at::empty({fragment.size() + 1}), /*exact=*/1);
  }

  // A learner's, since it last received the fragment.
  static int64_t& steps_of(Node& node, int64_t index) {
    return node.counter(fmt::format("fragment{}.steps", index));
  }

  // Null if it is empty.
  [[nodiscard]] const Fragment* due_in(int64_t turn) const {
    return turn % period_ < std::ssize(fragments_) ? &fragments_[turn % period_] : nullptr;
  }

  // Of the learners' fragments for that step of the server.
  static int tag_of(int64_t turn) { return -1 - static_cast<int>(turn % INT32_MAX); }

  // By learner, the receive of its fragment.
  std::map<int, Work> gather_answers(Node& server) {
    const Communicator& comm = server.comm();
    const at::Tensor call = at::tensor({server.local_step(), updates_});
    for (const int learner : server.nodes_up()) comm.send(call, learner, kCallTag);
    const double began = server.now();
    std::array<double, 4> fields{};
    const at::Tensor report = at::from_blob(fields.data(), {4}, at::kDouble);
    std::map<int, Work> answers;
    double step_time = INFINITY;  // the least among those who answer
    double quorum_at = kNever;
    double deadline = kNever;
    while (const auto learner = comm.recv_until(report, kAnySource, deadline, kReportTag)) {
      const auto [pace, heard, has_answered, is_last] = fields;
      const auto turn = static_cast<int64_t>(heard);
      if (turn < 0) comm.send(call, *learner, kCallTag);  // it may have been down
      is_finished_[*learner] = is_last != 0;
      if (has_answered != 0) {
        const Fragment* due = due_in(turn);
        Work fragment = due != nullptr ? comm.start_recv(room_for(*due), *learner, tag_of(turn)) : Work();
        if (turn == server.local_step() && answers.emplace(*learner, fragment).second)
          step_time = std::min(step_time, pace);
      }
      if (std::ssize(answers) >= quorum_) {
        quorum_at = std::min(quorum_at, server.now());
        const double slack = tau_ * step_time - (quorum_at - began) - seconds_to_synchronise_;
        deadline = quorum_at + gamma_ * std::max(0.0, slack);
      }
      if (!answers.empty() && has_heard_all(server, answers)) deadline = server.now();
    }
    return answers;
  }

  // It first asks after the highest learner that it last missed, which mostly saves listing them all.
  bool has_heard_all(Node& server, const std::map<int, Work>& answers) {
    const auto is_missed = [&](int learner) { return !answers.contains(learner) && !is_finished_[learner]; };
    if (is_missed(missed_) && server.is_up(missed_)) return false;
    const std::vector<int> learners = server.nodes_up();
    const auto missed = std::find_if(learners.rbegin(), learners.rend(), is_missed);
    if (missed != learners.rend()) missed_ = *missed;
    return missed == learners.rend();
  }

  // [learners, size + 1]; undefined if all were lost on the way.
  at::Tensor await_fragments(std::map<int, Work>& answers) const {
    std::vector<at::Tensor> rows;
    for (auto& [learner, answer] : answers) {
      try {
        rows.push_back(wire_.unpack(answer.wait(), 1));
      } catch (const PeerLost&) {  // NOLINT(bugprone-empty-catch): the others are enough
      }
    }
    return rows.empty() ? at::Tensor() : at::stack(rows);
  }

  static at::Tensor merge(const Fragment& fragment, const at::Tensor& deltas, const at::Tensor& steps) {
    const at::Tensor w = (steps / steps.sum()).unsqueeze(1);
    std::vector<at::Tensor> parts = fragment.split(deltas);
    for (size_t i = 0; i < parts.size(); ++i) {
      const at::Tensor lengths = at::linalg_vector_norm(parts[i], 2, 1, /*keepdim=*/true);
      const at::Tensor direction = (w * parts[i] / lengths.clamp_min(1e-30)).sum(0);
      parts[i] = fragment.parameters()[i].role == Role::embedding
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
  Wire wire_;
  std::vector<Fragment> fragments_;  // but for those that got no tensor

  // A learner's. They are not handed to one that returns.
  double step_began_ = 0;
  at::Tensor call_ = at::tensor({-1, 0}, at::kLong);  // the server's newest step, and its updates by then
  int64_t answered_ = -1;
  double newest_ = NAN;  // the number of its newest update; before its first it cannot lag

  // The server's.
  std::vector<std::unique_ptr<Optimizer>> optimizers_;  // by fragment
  int64_t updates_ = 0;
  double seconds_to_synchronise_ = 0;
  std::map<int, bool> is_finished_;
  int missed_ = 0;
};

}  // namespace

LOCOGYM_STRATEGY("decoupled-diloco", make<DecoupledDiloco>,
                 "learners that never wait, and a server that merges a fragment at a time (live clock)")

}  // namespace locogym::strategies
