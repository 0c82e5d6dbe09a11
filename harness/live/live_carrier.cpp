#include "harness/live/live_carrier.hpp"

#include <fmt/format.h>

namespace locogym {
namespace {

// The place of the call whose result came first. Ties go to the lower sender.
std::optional<int> earliest_of(const Carrier::Calls& calls) {
  const auto is_sooner = [](const PostedCall& a, const PostedCall& b) {
    return Agenda::are_one_instant(a.arrival, b.arrival) ? a.reply.source < b.reply.source
                                                         : a.arrival < b.arrival;
  };
  std::optional<int> first;
  for (int place = 0; place < std::ssize(calls); ++place) {
    if (calls[place]->completed.fired && (!first || is_sooner(*calls[place], *calls[*first]))) first = place;
  }
  return first;
}

}  // namespace

LiveCarrier::LiveCarrier(Simulation& simulation, const Stage& stage, const LivePlan& plan, int rank,
                         const DeviceStream& stream)
    : simulation_(simulation),
      stage_(stage),
      plan_(plan),
      own_(simulation.participant(rank)),
      stream_(stream) {}

void LiveCarrier::begin_init() { phase_ = own_.failures == 0 ? Phase::first_init : Phase::repeated_init; }

void LiveCarrier::end_init(bool keeps_receives) {
  phase_ = Phase::training;
  for (const auto& call : std::exchange(repeated_, {})) {
    if (call->completed.fired) continue;
    keeps_receives && call->request.signature.operation == Operation::recv ? post(call) : repeat_reply(*call);
  }
}

void LiveCarrier::repeat_reply(PostedCall& call) const {
  const auto first = first_replies_.find(call.number);
  call.reply = first != first_replies_.end()
                   ? first->second
                   : lost_reply(call.request, nodes(), {own_.rank}, "back from a failure");
  call.completed.fired = true;
}

void LiveCarrier::post(const std::shared_ptr<PostedCall>& call) {
  Simulation::obey(own_);
  call->owner = own_.rank;
  call->step = step_;
  if (phase_ == Phase::repeated_init) {
    repeated_.push_back(call);
    return;
  }
  own_.deeds.push_back({call});
  const Request& request = call->request;
  const bool is_message =
      request.signature.operation == Operation::send || request.signature.operation == Operation::recv;
  const bool names_a_node =
      is_message && request.signature.peer != kAnySource && request.signature.peer < request.group->size();
  if (phase_ == Phase::training && (names_a_node || request.group->size() < nodes()))
    own_.last_partial_step = step_;
}

void LiveCarrier::leave(Pause pause) {
  Simulation::obey(own_);
  simulation_.leave(own_, std::move(pause), stream_);
}

void LiveCarrier::pause(Pause pause) {
  leave(std::move(pause));
  await_wave();
}

void LiveCarrier::wait(int /*node*/, const std::shared_ptr<PostedCall>& call) {
  Simulation::obey(own_);
  if (phase_ == Phase::repeated_init) return repeat_reply(*call);
  const at::Tensor in_place = call->request.in_place ? call->request.inputs.front() : at::Tensor();
  if (!call->completed.fired) pause({Pause::Kind::calls, {call}});
  if (!call->reply.loss.empty()) count_poll();
  if (phase_ != Phase::first_init || plan_.network.hazards.are_none()) return;
  Reply& kept = first_replies_[call->number] = call->reply;
  const c10::OptionalStreamGuard on_common_stream(stream_.common());
  if (in_place.defined()) kept.pieces = {in_place.clone()};
}

std::optional<int> LiveCarrier::first_done(const Question& question, const Calls& calls) {
  if (phase_ == Phase::repeated_init) {
    for (const auto& call : calls) {
      if (first_replies_.contains(call->number) || question.withdraws) repeat_reply(*call);
    }
    const auto found =
        std::ranges::find_if(calls, [&](const auto& call) { return first_replies_.contains(call->number); });
    return found == calls.end() ? std::nullopt : std::optional(static_cast<int>(found - calls.begin()));
  }
  // Of several, one that has only just been posted may have the earliest message.
  if (calls.size() != 1 || !calls.front()->completed.fired)
    pause({Pause::Kind::calls, calls, std::max(question.deadline, simulation_.now())});
  const std::optional<int> first = earliest_of(calls);
  for (const auto& call : calls) {
    if (!first && question.withdraws && call->request.signature.operation == Operation::recv)
      own_.deeds.push_back({call, /*is_withdrawal=*/true});
  }
  return first;
}

Answer LiveCarrier::answer(const Question& question, const Calls& calls) {
  Simulation::obey(own_);
  count_poll();
  const Roster& roster = simulation_.roster();
  std::vector<int> numbers;
  switch (question.about) {
    case Question::About::now:
      break;
    case Question::About::nodes_up:
      for (int node = 0; node < nodes(); ++node) {
        if (roster[node].is_counted) numbers.push_back(node);
      }
      break;
    case Question::About::up:
      if (roster[question.node].is_counted) numbers = {question.node};
      break;
    case Question::About::in_step:
      own_.last_partial_step = step_;
      if (roster[question.node].is_counted && roster[question.node].first_step <= step_)
        numbers = {question.node};
      break;
    case Question::About::regional_server:
      numbers = {own_.is_server
                     ? own_.rank
                     : plan_.network.regional_server(plan_.network.site(own_.rank).region, nodes())};
      break;
    case Question::About::done:
    case Question::About::first_done:
      if (const auto first = first_done(question, calls)) numbers = {*first};
      break;
    case Question::About::score:
      if (own_.rank != nodes())
        throw std::logic_error(
            "score: of a strategy with servers, only the main server may name the weights to score");
      own_.named = question.weights.to(at::kCPU, /*non_blocking=*/false, /*copy=*/true);
      break;
  }
  return {std::move(numbers), simulation_.now()};
}

void LiveCarrier::count_poll() {
  // Enough for a server to see to every node many times over.
  const int64_t most = 10'000 + int64_t{100} * nodes();
  if (std::exchange(polled_at_, simulation_.progress()) != simulation_.progress()) polls_ = 0;
  if (++polls_ <= most) return;
  scheduler().stop(std::make_exception_ptr(CommunicationError(
      fmt::format("deadlock at {:g} s: {} {} has polled {} times at that instant. A strategy's own work "
                  "takes no simulated "
                  "time, so it must wait or sleep for anything to change.",
                  simulation_.now(), own_.is_server ? "server" : "node", own_.rank, most))));
  throw RunStopped{};
}

}  // namespace locogym
