#include "harness/comm/endpoint.hpp"

#include <algorithm>

namespace locogym {
namespace {

struct CallTicket final : Ticket {
  explicit CallTicket(std::shared_ptr<PostedCall> posted) : call(std::move(posted)) {}
  std::shared_ptr<PostedCall> call;
};

}  // namespace

std::shared_ptr<Ticket> Endpoint::issue(Request request) {
  lap(/*in_model=*/false);
  Issued issued{call_of(request), {}, request.group->context};
  const std::vector<int>& members = request.group->members;
  if (std::ssize(members) < carrier_.nodes() || !std::ranges::is_sorted(members)) issued.members = members;
  results::Traffic& traffic = meter_.traffic[static_cast<size_t>(issued.call.operation)];
  ++traffic.calls;
  traffic.bytes += bytes_sent(issued.call);
  events_.emplace_back(std::move(issued));

  const auto call = std::make_shared<PostedCall>();
  call->request = std::move(request);
  call->number = meter_.calls++;
  stream_.hand_over(call->request.inputs);
  std::shared_ptr<Ticket> ticket = reopen(call);
  restart_clock();
  return ticket;
}

std::shared_ptr<Ticket> Endpoint::adopt(const std::shared_ptr<PostedCall>& call) {
  auto ticket = std::make_shared<CallTicket>(call);
  if (call->request.signature.operation != Operation::send) open_calls_[call->number] = {call, ticket};
  return ticket;
}

std::shared_ptr<Ticket> Endpoint::reopen(const std::shared_ptr<PostedCall>& call) {
  std::shared_ptr<Ticket> ticket = adopt(call);
  const c10::OptionalStreamGuard on_common(stream_.common());
  if (!call->completed.fired) carrier_.post(call);
  return ticket;
}

Reply Endpoint::wait(Ticket& ticket) {
  lap(/*in_model=*/false);
  const std::shared_ptr<PostedCall>& posted = dynamic_cast<CallTicket&>(ticket).call;
  PostedCall& call = *posted;
  if (before_wait_) before_wait_();
  carrier_.wait(node_, posted);
  open_calls_.erase(call.number);
  stream_.take_over(call.reply.pieces);
  Awaited awaited{.call = call.number};
  if (call.request.signature.operation == Operation::recv) {
    awaited.source = call.request.group->node_at(call.reply.source);
    awaited.source_call = call.source_number;
  }
  events_.emplace_back(awaited);
  restart_clock();
  return std::move(call.reply);
}

Answer Endpoint::ask(const Question& question) {
  if (question.about == Question::About::score && take_scored_) {
    take_scored_(question.weights);
    return {};
  }
  Carrier::Calls calls;
  for (Ticket* ticket : question.tickets) calls.push_back(dynamic_cast<CallTicket&>(*ticket).call);
  const bool may_wait =
      question.about == Question::About::done || question.about == Question::About::first_done;
  if (may_wait) lap(/*in_model=*/false);
  Answer answer = carrier_.answer(question, calls);
  if (may_wait) restart_clock();
  return answer;
}

void Endpoint::begin_step() {
  events_.emplace_back(StepBegins{});
  restart_clock();
}

void Endpoint::lap(bool in_model) {
  stopwatch_.lap();
  events_.emplace_back(Computed{in_model, std::exchange(charged_, 0)});
}

void Endpoint::add_model_lap(Stopwatch::Lap lap) {
  stopwatch_.add(std::move(lap));
  events_.emplace_back(Computed{/*in_model=*/true, std::exchange(charged_, 0)});
}

std::string Endpoint::take_trace() {
  open_calls();  // lets go of the results that nobody wants
  const std::vector<int64_t> laps = stopwatch_.take_laps();
  auto lap = laps.begin();
  std::string trace;
  for (TraceEvent& event : events_) {
    if (auto* computed = std::get_if<Computed>(&event)) {
      computed->nanoseconds = std::max<int64_t>(0, computed->nanoseconds + *lap++);
    }
    append_event(trace, event);
  }
  events_.clear();
  return trace;
}

const std::map<int64_t, Endpoint::OpenCall>& Endpoint::open_calls() {
  std::erase_if(open_calls_, [](const auto& entry) {
    return entry.second.ticket.expired() && entry.second.call->completed.fired;
  });
  return open_calls_;
}

void Endpoint::reset(const Meter& meter) {
  meter_ = meter;
  open_calls_.clear();
}

}  // namespace locogym
