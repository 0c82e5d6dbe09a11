#include "harness/comm/exchange.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "locogym/error.hpp"

namespace locogym {

Exchange::Exchange(Scheduler& scheduler, int nodes)
    : scheduler_(scheduler), nodes_(nodes), mailboxes_(scheduler.share().count) {}

void Exchange::post(const std::shared_ptr<PostedCall>& call) {
  const Operation operation = call->request.signature.operation;
  try {
    if (operation == Operation::send || operation == Operation::recv) {
      post_message(call);
    } else {
      post_collective(call);
    }
  } catch (...) {
    // Other nodes are part of the broken call, so the run ends even if the strategy catches errors.
    scheduler_.stop(std::current_exception());
    throw RunStopped{};
  }
}

void Exchange::post_message(const std::shared_ptr<PostedCall>& call) {
  const Request& request = call->request;
  const bool is_send = request.signature.operation == Operation::send;
  const int receiver = is_send ? request.group->members[request.signature.peer] : call->node();
  const std::scoped_lock lock(mutex_);
  if (!scheduler_.share().holds(receiver)) {
    remote_->forward(call);
    return;
  }
  Mailbox& mailbox = mailboxes_[receiver - scheduler_.share().first];
  mailbox.add(call);
  for (const auto& receive : mailbox.match(/*settled=*/false, nodes_)) release(*receive);
}

void Exchange::post_collective(const std::shared_ptr<PostedCall>& call) {
  const std::shared_ptr<const Group> group = call->request.group;
  const auto is_here = [&](int node) { return scheduler_.share().holds(node); };
  std::unique_lock lock(mutex_);
  std::deque<Meeting>& open = open_meetings_[group->key];
  auto joined = std::ranges::partition_point(
      open, [&](const Meeting& meeting) { return meeting.calls[call->request.rank] != nullptr; });
  if (joined == open.end()) {
    joined = open.insert(joined, {group, std::vector<std::shared_ptr<PostedCall>>(group->size()),
                                  static_cast<int>(std::ranges::count_if(group->members, is_here))});
  }
  joined->calls[call->request.rank] = call;
  if (--joined->missing > 0) return;

  Meeting meeting = std::move(open.front());
  open.pop_front();
  if (open.empty()) open_meetings_.erase(group->key);
  if (!std::ranges::all_of(group->members, is_here)) {
    remote_->begin(std::move(meeting));
    return;
  }
  lock.unlock();
  require_agreement(meeting, nodes_);
  complete(meeting, [&](int64_t count, const auto& task) { scheduler_.parallel_for(count, task); });
  std::vector<Signal*> signals;
  for (const auto& member : meeting.calls) {
    member->request.drop_inputs();
    signals.push_back(&member->completed);
  }
  scheduler_.fire_all(signals);
}

void Exchange::wait(int node, const std::shared_ptr<PostedCall>& call) {
  scheduler_.wait(node, call->completed, [&] {
    return "waiting for " + describe(call->request.signature, *call->request.group, nodes_);
  });
}

Answer Exchange::answer(const Question& question, const Calls& /*calls*/) {
  if (question.about == Question::About::done) return {};
  if (question.about == Question::About::in_step || question.about == Question::About::up)
    return {{question.node}};
  if (question.about != Question::About::nodes_up)
    throw UsageError(fmt::format("a strategy that uses time, deadlines or servers {}", kNeedsLiveClock));
  std::vector<int> all(nodes_);
  std::iota(all.begin(), all.end(), 0);
  return {all};
}

void Exchange::release(PostedCall& call) {
  call.request.drop_inputs();
  scheduler_.fire(call.completed);
}

void Exchange::on_stall() {
  if (remote_ != nullptr) return;  // only all processes together can tell whether the run is stuck
  // A receive that nobody waits for yet can be met without waking a node.
  while (scheduler_.is_stalled()) {
    const std::scoped_lock lock(stall_mutex_);
    if (scheduler_.is_stalled() && !settle()) throw deadlock(scheduler_.describe_nodes());
  }
}

bool Exchange::settle() {
  const std::scoped_lock lock(mutex_);
  Mailbox::Calls met;
  for (Mailbox& mailbox : mailboxes_) {
    const Mailbox::Calls more = mailbox.match(/*settled=*/true, nodes_);
    met.insert(met.end(), more.begin(), more.end());
  }
  // Together, so that the first to wake cannot stall again before the last is released.
  std::vector<Signal*> signals;
  for (const auto& receive : met) signals.push_back(&receive->completed);
  scheduler_.fire_all(signals);
  return !met.empty();
}

void Exchange::require_all_met() {
  const std::optional<Meeting> spanning = remote_ != nullptr ? remote_->unmet() : std::nullopt;
  const std::scoped_lock lock(mutex_);
  if (open_meetings_.empty() && !spanning) return;
  throw left_unfinished(spanning ? *spanning : open_meetings_.begin()->second.front(), scheduler_.share(),
                        nodes_);
}

void Exchange::forget_strategy_calls() {
  if (remote_ != nullptr) remote_->forget_strategy_calls();
  const std::scoped_lock lock(mutex_);
  open_meetings_.clear();
  std::ranges::fill(mailboxes_, Mailbox());
}

std::vector<std::shared_ptr<PostedCall>> Exchange::unreceived(int node) {
  const std::scoped_lock lock(mutex_);
  const auto& sends = mailboxes_[node - scheduler_.share().first].unreceived();
  return {sends.begin(), sends.end()};
}

CommunicationError deadlock(const std::vector<std::string>& phrases) {
  return CommunicationError{
      fmt::format("no node can go on ({}). Every member must make the same calls in the same step.",
                  group_by_phrase(phrases))};
}

}  // namespace locogym
