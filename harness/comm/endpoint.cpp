#include "harness/comm/endpoint.hpp"

#include <algorithm>
#include <ctime>

#include "results/trace.hpp"

namespace locogym {
namespace {

results::Call call_of(const Request& request) {
  const Signature& signature = request.signature;
  results::Call call{signature.operation, request.group->size(), request.rank, signature.peer,
                     signature.elements * static_cast<int64_t>(at::elementSize(signature.dtype))};
  if (signature.operation == Operation::all_gather_unequal) {
    call.bytes = static_cast<int64_t>(request.inputs.front().nbytes());
  } else if (signature.operation == Operation::all_to_all) {
    for (const at::Tensor& piece : request.inputs)
      call.piece_bytes.push_back(static_cast<int64_t>(piece.nbytes()));
  }
  return call;
}

}  // namespace

int64_t ThreadClock::nanoseconds() {
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return now.tv_sec * 1'000'000'000 + now.tv_nsec;
}

std::shared_ptr<Ticket> Endpoint::issue(Request request) {
  lap(/*in_model=*/false);
  results::Issued issued{call_of(request), {}};
  const std::vector<int>& members = request.group->members;
  if (std::ssize(members) < exchange_.nodes() || !std::ranges::is_sorted(members)) issued.members = members;
  results::Traffic& traffic = traffic_[static_cast<size_t>(issued.call.operation)];
  ++traffic.calls;
  traffic.bytes += results::bytes_sent(issued.call);
  results::append_event(trace_, std::move(issued));

  auto call = std::make_shared<PostedCall>();
  call->request = std::move(request);
  call->number = calls_++;
  exchange_.post(call);
  restart_clock();
  return call;
}

Reply Endpoint::wait(Ticket& ticket) {
  lap(/*in_model=*/false);
  auto& call = dynamic_cast<PostedCall&>(ticket);
  exchange_.wait(node_, call);
  results::Awaited awaited{.call = call.number};
  if (call.request.signature.operation == Operation::recv) {
    awaited.source = call.request.group->members[call.reply.source];
    awaited.source_call = call.source_number;
  }
  results::append_event(trace_, awaited);
  restart_clock();
  return std::move(call.reply);
}

void Endpoint::begin_step() {
  results::append_event(trace_, results::StepBegins{});
  restart_clock();
}

void Endpoint::lap(bool in_model) {
  const int64_t now = clock_->nanoseconds();
  const int64_t elapsed = now - std::exchange(lap_start_, now) + std::exchange(charged_, 0);
  results::append_event(trace_, results::Computed{in_model, elapsed});
}

}  // namespace locogym
