// The waves, and the moving of time. simulation_fates.cpp has failures and returns.

#include "harness/live/simulation.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

namespace locogym {
namespace {

using Standing = Participant::Standing;

Roster make_roster(int nodes, int servers) {
  Roster roster(nodes + servers);
  for (int rank = 0; rank < nodes + servers; ++rank) {
    roster[rank].rank = rank;
    roster[rank].is_server = rank >= nodes;
    if (rank >= nodes) roster[rank].standing = Standing::unused;
  }
  return roster;
}

}  // namespace

Simulation::Simulation(const Stage& stage, const LivePlan& plan)
    : stage_(stage),
      plan_(plan),
      nodes_(stage.plan.nodes),
      roster_(make_roster(nodes_, plan.network.most_servers(nodes_))),
      fates_(plan, nodes_, stage.plan.seed),
      wires_(plan.network, nodes_, agenda_),
      collectives_(roster_, nodes_, agenda_, wires_, stage.crew.scheduler,
                   std::bind_front(&Simulation::complete, this)),
      mail_(roster_, nodes_, agenda_, wires_, std::bind_front(&Simulation::complete, this)),
      returns_(roster_, nodes_, agenda_, wires_, collectives_, mail_,
               std::bind_front(&Simulation::complete, this), [this](Participant& node) { wake(node); }),
      referee_(stage, plan, roster_, wires_),
      running_(roster_.size()),
      wave_(roster_.size()) {
  std::iota(wave_.begin(), wave_.end(), 0);
}

void Simulation::leave(Participant& own, Pause pause, const DeviceStream& stream) {
  own.pause = std::move(pause);
  own.woken.fired = false;
  if (--running_ > 0) return;
  try {
    const c10::OptionalStreamGuard on_common_stream(stream.common());
    direct();
  } catch (...) {
    // The caller may be a strategy, which must not catch it.
    stage_.crew.scheduler.stop(std::current_exception());
    throw RunStopped{};
  }
}

void Simulation::await_wave(Participant& own) {
  stage_.crew.scheduler.wait(own.rank, own.woken, [&] { return describe_pause(own); });
  obey(own);
}

void Simulation::obey(const Participant& own) {
  if (own.order == Order::fail) throw NodeFails{};
  if (own.order == Order::end) throw RunStopped{};
}

std::string Simulation::describe_pause(const Participant& participant) const {
  const Pause& pause = participant.pause;
  if (pause.kind == Pause::Kind::idle) return participant.is_server ? "" : "down";
  if (pause.kind == Pause::Kind::finished) return "done with its steps";
  if (pause.kind != Pause::Kind::calls) return "in a step";
  const char* who = participant.is_server ? "a server, " : "";
  if (pause.calls.empty()) return fmt::format("{}sleeping", who);
  const Request& request = pause.calls.front()->request;
  return fmt::format("{}waiting for {}", who, describe(request.signature, *request.group, nodes_));
}

void Simulation::direct() {
  if (!std::exchange(has_begun_, true)) start_servers();
  for (const int rank : wave_) collect(roster_[rank]);
  referee_.look(now());
  while (referee_.goes_on(now())) {
    settle();
    if (!woken_.empty()) break;
    if (!finish_if_done() && !serve_returns() && !answer_a_poll()) move_on();
  }
  if (!stage_.referee.goes_on()) {
    for (Participant& participant : roster_) wake(participant, Order::end);
  }
  wave_ = std::exchange(woken_, {});
  std::ranges::sort(wave_);
  std::vector<Signal*> signals;
  signals.reserve(wave_.size());
  for (const int rank : wave_) signals.push_back(&roster_[rank].woken);
  running_ = wave_.size();
  stage_.crew.scheduler.fire_all(signals);
}

void Simulation::start_servers() {
  for (Participant& server : roster_) {
    if (server.is_server && (server.rank == nodes_ ? abilities_.has_server : abilities_.serves_regions))
      server.standing = Standing::starting;
  }
}

void Simulation::collect(Participant& participant) {
  participant.is_paused = true;
  participant.paused_at = now();
  participant.order = Order::go_on;
  for (Boundary& boundary : std::exchange(participant.boundaries, {})) {
    if (participant.standing == Standing::returning)
      referee_.timesheet().begin(participant.rank, results::Activity::waiting, now());
    participant.standing = Standing::working;
    participant.step = boundary.step;
    if (boundary.has_stepped && !participant.is_server) {
      ++progress_;
      idle_instants_ = fruitless_failures_ = 0;
    }
    referee_.hear(participant, std::move(boundary));
  }
  for (const auto& [call, is_withdrawal] : std::exchange(participant.deeds, {})) {
    const Operation operation = call->request.signature.operation;
    if (is_withdrawal) {
      mail_.withdraw(call);
      continue;
    }
    wires_.count_call(participant.rank, operation);
    operation == Operation::send || operation == Operation::recv ? mail_.post(call) : collectives_.post(call);
  }
  if (participant.handover) returns_.begin(participant);
  note_pause(participant);
  if (!participant.is_server) follow_fate(participant);
}

void Simulation::note_pause(Participant& participant) {
  const Pause& pause = participant.pause;
  switch (pause.kind) {
    case Pause::Kind::calls:
      if (std::ranges::any_of(pause.calls, [](const auto& call) { return call->completed.fired.load(); })) {
        wake(participant);
      } else if (std::isfinite(pause.deadline)) {
        set_timer(participant, std::max(now(), pause.deadline), [this, &participant] {
          participant.pause.calls.empty() ? wake(participant)
                                          : static_cast<void>(polling_.insert(participant.rank));
        });
      }
      break;
    case Pause::Kind::pass:
      ++passes_;
      referee_.timesheet().begin(participant.rank, results::Activity::computing, now());
      end_pass_at(participant, now() + fates_.draw_step_seconds(participant.rank));
      break;
    case Pause::Kind::boundary:
      offering_.insert(participant.rank);
      break;
    case Pause::Kind::finished:
      participant.standing = Standing::finished;
      mail_.note_finish(participant.rank);
      break;
    case Pause::Kind::idle:
      if (participant.is_server && participant.standing == Standing::starting) wake(participant);
      break;
  }
}

void Simulation::set_timer(Participant& participant, double time, std::function<void()> deed) {
  if (participant.timer) agenda_.cancel(*participant.timer);
  participant.timer = agenda_.add(time, std::move(deed));
}

void Simulation::end_pass_at(Participant& node, double time) {
  set_timer(node, time, [this, &node] {
    referee_.timesheet().begin(node.rank, results::Activity::waiting, now());
    wake(node);
  });
}

void Simulation::wake(Participant& participant, Order order) {
  participant.order = std::max(participant.order, order);
  if (!std::exchange(participant.is_paused, false)) return;
  if (participant.pause.kind == Pause::Kind::pass) --passes_;
  if (const auto timer = std::exchange(participant.timer, std::nullopt)) agenda_.cancel(*timer);
  polling_.erase(participant.rank);
  offering_.erase(participant.rank);
  woken_.push_back(participant.rank);
}

void Simulation::complete(const std::shared_ptr<PostedCall>& call) {
  call->request.drop_inputs();
  call->completed.fired = true;
  returns_.pass_on(call);
  Participant& owner = roster_[call->owner];
  if (owner.is_paused && std::ranges::count(owner.pause.calls, call) > 0) wake(owner);
}

void Simulation::settle() {
  do {
    wires_.settle();
  } while (agenda_.run_one() || mail_.match());
}

bool Simulation::finish_if_done() {
  // From the node that was last found at work, which mostly still is.
  bool is_any_finished = false;
  for (int seen = 0; seen < nodes_; ++seen, last_at_work_ = (last_at_work_ + 1) % nodes_) {
    const Standing standing = roster_[last_at_work_].standing;
    if (standing == Standing::starting || standing == Standing::working) return false;
    is_any_finished = is_any_finished || standing == Standing::finished;
  }
  if (!is_any_finished) return false;
  const bool has_lost_calls =
      std::ranges::any_of(roster_, [](const Participant& each) { return each.failures > 0; });
  if (const auto meeting = collectives_.unmet(); meeting && !has_lost_calls)
    throw left_unfinished(*meeting, {0, nodes_}, nodes_);
  referee_.finish(now());
  return true;
}

// One at a time, since what the lower node does next may still reach the higher at this instant.
bool Simulation::answer_a_poll() {
  if (polling_.empty()) return false;
  wake(roster_[*polling_.begin()]);
  return true;
}

void Simulation::move_on() {
  constexpr int64_t kMostIdleInstants = 100'000;
  const double next = std::min(agenda_.next(), wires_.next_change());
  if (std::isinf(next) && !may_be_relieved()) return end_in_deadlock("no node can go on");

  // Steps that add up to a given time end before what happens then, though their sum be a little more.
  const auto is_by = [](double time, double given) { return time <= given * (1 + 1e-9); };
  const double evaluation = referee_.next_time();
  const bool is_next = is_by(next, std::min(evaluation, fates_.next()));
  const bool evaluates = !is_next && is_by(evaluation, fates_.next());
  // The search visits everybody, so the instants between evaluations and events share one, and in a large
  // fleet so do several events.
  constexpr size_t kInstantsAnEvent = 128;
  unchecked_instants_ += is_next ? 1 : kInstantsAnEvent;
  if ((evaluates || unchecked_instants_ > roster_.size()) && end_if_some_are_deadlocked()) return;
  if (!is_next) return evaluates ? referee_.keep_time() : meet_fate();

  if (!plan_.duration && passes_ == 0 && wires_.are_idle() && ++idle_instants_ > kMostIdleInstants)
    return end_in_deadlock("nothing but sleeping and polling goes on, and there is no --duration to end it");
  agenda_.move_to(next);
  ++progress_;
}

bool Simulation::end_if_some_are_deadlocked() {
  unchecked_instants_ = 0;
  std::vector<Dependence> dependences = mail_.dependences();
  std::ranges::move(collectives_.dependences(), std::back_inserter(dependences));
  const std::vector<int> ranks = find_deadlocked(roster_, std::move(dependences));
  if (ranks.empty()) return false;

  std::vector<std::string> phrases(roster_.size());
  double since = 0;
  for (const int rank : ranks) {
    phrases[rank] = describe_pause(roster_[rank]);
    since = std::max(since, roster_[rank].paused_at);
  }
  referee_.end(
      now(), results::Status::failed,
      fmt::format("deadlock at {:g} s: some wait for one another ({})", since, group_by_phrase(phrases)));
  return true;
}

void Simulation::end_in_deadlock(const std::string& why) {
  std::vector<std::string> phrases;
  for (const Participant& participant : roster_) phrases.push_back(describe_pause(participant));
  referee_.end(now(), results::Status::failed,
               fmt::format("deadlock at {:g} s: {} ({})", now(), why, group_by_phrase(phrases)));
}

}  // namespace locogym
