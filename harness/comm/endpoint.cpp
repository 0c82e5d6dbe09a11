#include "harness/comm/endpoint.hpp"

#include <ATen/ATen.h>

#include <algorithm>
#include <bit>
#include <cstring>

namespace locogym {
namespace {

struct CallTicket final : Ticket {
  explicit CallTicket(std::shared_ptr<PostedCall> posted) : call(std::move(posted)) {}
  std::shared_ptr<PostedCall> call;
};

bool have_same_bits_on_cpu(const at::Tensor& a, const at::Tensor& b) {
  return a.sizes() == b.sizes() && a.dtype() == b.dtype() &&
         (a.numel() == 0 ||
          std::memcmp(a.contiguous().const_data_ptr(), b.contiguous().const_data_ptr(), a.nbytes()) == 0);
}

}  // namespace

std::shared_ptr<Ticket> Endpoint::issue(Request request) {
  require_no_fold();
  lap(/*in_model=*/false);
  Issued issued{call_of(request), {}, request.group->context};
  if (!request.group->is_all_in_order(carrier_.nodes())) issued.members = request.group->members;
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

PostedCall& Endpoint::await(Ticket& ticket) {
  require_no_fold();
  lap(/*in_model=*/false);
  const std::shared_ptr<PostedCall>& posted = dynamic_cast<CallTicket&>(ticket).call;
  PostedCall& call = *posted;
  if (before_wait_) before_wait_();
  carrier_.wait(node_, posted);
  open_calls_.erase(call.number);
  Awaited awaited{.call = call.number};
  if (call.request.signature.operation == Operation::recv) {
    awaited.source = call.request.group->node_at(call.reply.source);
    awaited.source_call = call.source_number;
  }
  events_.emplace_back(awaited);
  return call;
}

Reply Endpoint::hand_over(Reply reply) {
  if (reply.gathered) reply.pieces = std::exchange(reply.gathered, nullptr)->pieces;
  stream_.take_over(reply.pieces);
  restart_clock();
  return reply;
}

Reply Endpoint::wait(Ticket& ticket) { return hand_over(std::move(await(ticket).reply)); }

Reply Endpoint::wait_to_fold(Ticket& ticket) {
  PostedCall& call = await(ticket);
  Reply reply = std::move(call.reply);
  if (!reply.gathered) return hand_over(std::move(reply));
  const std::shared_ptr<Gathered> gathered = reply.gathered;
  std::unique_lock lock(gathered->mutex);

  // A fold that differs between members would give the result of whichever came first. So the first and the
  // last rank make their 1st, 2nd, 4th, 8th … fold in any case, for end_fold to compare. A GPU need not
  // repeat its bits.
  const bool is_outermost = call.request.rank == 0 || call.request.rank == call.request.group->size() - 1;
  const bool checks = std::has_single_bit(++folds_) && is_outermost && stream_.device().is_cpu();
  const auto folded = gathered->folded.find(stream_.device());
  if (folded == gathered->folded.end() || checks) {
    reply = hand_over(std::move(reply));
    folding_ = gathered;
    fold_lock_ = std::move(lock);
    return reply;
  }
  reply.gathered.reset();
  reply.folded = folded->second.result;
  stream_.take_over({&reply.folded, 1});
  stopwatch_.add(folded->second.lap);
  events_.emplace_back(Computed{});
  restart_clock();
  return reply;
}

void Endpoint::end_fold(const at::Tensor& result) {
  const std::shared_ptr<Gathered> gathered = std::exchange(folding_, nullptr);
  const std::unique_lock lock = std::move(fold_lock_);
  if (!gathered || !result.defined()) return;
  lap(/*in_model=*/false);
  const auto earlier = gathered->folded.find(stream_.device());
  if (earlier == gathered->folded.end()) {
    const at::Tensor kept = result.detach().clone();
    stream_.hand_over({&kept, 1});
    gathered->folded[stream_.device()] = {kept, stopwatch_.last_lap()};
  } else if (!have_same_bits_on_cpu(result, earlier->second.result)) {
    throw std::logic_error(
        "the fold of an all-gather gave another result on another member. It must write all of its result, "
        "from the messages alone; for work that differs between nodes, use all_gather.");
  }
  restart_clock();
}

void Endpoint::require_no_fold() const {
  if (folding_)
    throw std::logic_error("the fold of an all-gather must not communicate or wait; do that after it");
}

Answer Endpoint::ask(const Question& question) {
  require_no_fold();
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
