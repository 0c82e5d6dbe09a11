// The simulation's part that makes nodes fail and return.

#include <fmt/format.h>

#include <ranges>

#include "harness/base/messages.hpp"
#include "harness/live/simulation.hpp"

namespace locogym {

void Simulation::meet_fate() {
  agenda_.move_to(fates_.next());
  ++progress_;
  const Fates::Change change = fates_.take();
  Participant& node = roster_[change.event.node];
  // A failure would free those who are in a deadlock with the node, and so hide it.
  if (change.event.kind == NodeEvent::Kind::fail && unchecked_instants_ > 0 &&
      may_be_deadlocked(roster_, node.rank) && end_if_some_are_deadlocked()) {
    return;
  }
  if (change.event.kind == NodeEvent::Kind::bandwidth) wires_.limit(node.rank, change.event.value);
  if (change.stretch != 1 && node.is_paused_at(Pause::Kind::pass))
    end_pass_at(node, now() + (node.timer->first - now()) * change.stretch);
  follow_fate(node);

  constexpr int64_t kMostFailuresANode = 1000;
  if (change.event.kind == NodeEvent::Kind::fail && ++fruitless_failures_ > kMostFailuresANode * nodes_ &&
      !plan_.duration) {
    return referee_.end(
        now(), results::Status::failed,
        fmt::format(
            "nodes have failed {} times without a step between; raise churn.mttf, or give a --duration",
            kMostFailuresANode * nodes_));
  }
  const auto is_gone = std::bind_front(&Fates::is_down_for_good, &fates_);
  if (is_gone(node.rank) && std::ranges::all_of(std::views::iota(0, nodes_), is_gone)) {
    referee_.end(now(), results::Status::failed,
                 fmt::format("all nodes are down for good at {:g} s; give one of them a join", now()));
  }
}

// A failure waits for the end of the node's first init_node, which its returns repeat. A return waits until
// the others have learnt of the failure.
void Simulation::follow_fate(Participant& node) {
  using enum Participant::Standing;
  if (fates_.is_down(node.rank)) {
    if (node.standing != down && node.standing != starting)
      strike(node, plan_.network.hazards.failure_timeout);
    return;
  }
  if (node.standing != down || node.is_counted || !node.is_paused_at(Pause::Kind::idle)) return;
  referee_.timesheet().begin(node.rank, results::Activity::returning, now());
  if (!abilities_.rejoins_itself) return returns_.await_peer(node);
  returns_.admit_alone(node, node.step);
  wake(node);
}

void Simulation::strike(Participant& node, double timeout) {
  node.standing = Participant::Standing::down;
  ++node.failures;
  referee_.timesheet().begin(node.rank, results::Activity::down, now());
  collectives_.withdraw(node.rank);
  mail_.silence(node.rank);
  returns_.break_off(node.rank);
  if (node.is_counted) agenda_.add(now() + timeout, [this, &node] { announce_failure(node); });
  wake(node, Order::fail);
}

void Simulation::announce_failure(Participant& node) {
  node.is_counted = false;
  returns_.write_off(node.rank);
  for (const int other : returns_.let_down_by(node.rank)) strike(roster_[other], 0);
  collectives_.excuse(node.rank);
  mail_.forget(node.rank);
  mail_.match();  // before it can be back, so that no receive waits on for its next life
  follow_fate(node);
}

bool Simulation::serve_returns() {
  if (wants_a_peer()) {
    if (Participant* peer = returns_.find_peer()) {
      wake(*peer, Order::hand_over);
      return true;
    }
    if (std::ranges::none_of(roster_ | std::views::take(nodes_), &Participant::is_alive)) {
      start_afresh();
      return true;
    }
  }
  const std::set<int> offering = offering_;
  for (const int node : offering) wake(roster_[node]);
  return !offering.empty();
}

void Simulation::start_afresh() {
  constexpr int64_t kMostFreshStarts = 100;
  Participant& node = roster_[*returns_.awaiting().begin()];
  if (const Participant& server = roster_[nodes_]; server.named.defined())
    return returns_.fetch(node, server);
  if (++fresh_starts_ > kMostFreshStarts && !plan_.duration) {
    return referee_.end(now(), results::Status::failed,
                        fmt::format("all nodes have been down at once {} times, and each time the model was "
                                    "lost; add nodes, raise churn.mttf or give a --duration",
                                    kMostFreshStarts));
  }
  const std::string line =
      fmt::format("all nodes were down, so the model is lost: node {} starts again from step 0, at {:g} s",
                  node.rank, now());
  if (fresh_starts_ == 1) print_warning(line);
  referee_.log(node.rank, line);
  returns_.admit_alone(node, 0);
  wake(node);
}

// When nothing is under way: whether a node that is down could still set things going.
bool Simulation::may_be_relieved() const {
  const auto nodes = roster_ | std::views::take(nodes_);
  const auto will_return = [&](const Participant& node) {
    return node.standing == Participant::Standing::down && !fates_.is_down_for_good(node.rank);
  };
  // A peer that waits never gets to a boundary.
  return std::ranges::any_of(nodes, will_return) &&
         (abilities_.rejoins_itself || std::ranges::none_of(nodes, &Participant::is_alive));
}

}  // namespace locogym
