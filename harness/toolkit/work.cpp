#include "harness/toolkit/work.hpp"

#include <ATen/ATen.h>
#include <c10/util/ScopeExit.h>
#include <fmt/format.h>

#include <cmath>
#include <stdexcept>

namespace locogym {
namespace {

bool gives_pieces(Operation operation) {
  return operation == Operation::all_gather_unequal || operation == Operation::all_to_all;
}

std::vector<at::Tensor> own_pieces_of(const Work& work, Reply reply) {
  if (!reply.starts.empty()) reply.pieces = cut_into_pieces(reply.pieces, reply.starts);
  for (at::Tensor& piece : reply.pieces)
    piece = piece.to(work.state()->device, piece.scalar_type(), /*non_blocking=*/false, /*copy=*/true);
  return std::move(reply.pieces);
}

void await_fold(const Work& work, Operation gather, const at::Tensor& result,
                const std::function<void(Reply)>& fold) {
  if (work.state() && work.state()->operation != gather) {
    misuse(work.state()->operation,
           "wait_folded() is for start_all_gather, and wait_pieces_folded() for start_all_gather_unequal");
  }
  if (!result.defined()) misuse(gather, "the result of a fold is undefined; give a tensor for it to fill");
  Reply reply = await_reply(work, &Channel::wait_to_fold);
  if (reply.folded.defined()) {
    result.resize_(reply.folded.sizes()).copy_(reply.folded);
    return;
  }
  Channel& channel = *work.state()->channel;
  auto on_failure = c10::make_scope_exit([&] { channel.end_fold({}); });
  fold(std::move(reply));
  on_failure.release();
  channel.end_fold(result);
}

}  // namespace

void misuse(Operation operation, std::string_view reason) {
  throw std::invalid_argument(fmt::format("{}: {}", name_of(operation), reason));
}

Reply await_reply(const Work& work, Reply (Channel::*wait)(Ticket&)) {
  const std::shared_ptr<WorkState>& state = work.state();
  if (!state) throw std::logic_error("wait: no call was started; check pending() first");
  if (!state->ticket) throw std::logic_error("wait: the result was already handed over; keep it instead");
  Reply reply = (*state->channel.*wait)(*state->ticket);
  state->ticket.reset();
  state->source = reply.source;
  state->absent = reply.absent;
  if (state->operation != Operation::recv) state->channel->last_absent = reply.absent;
  if (!reply.loss.empty()) throw PeerLost(reply.loss, reply.absent);
  return reply;
}

at::Tensor result_of(const Work& work, Reply reply) {
  if (reply.pieces.empty()) return {};
  WorkState& state = *work.state();
  for (at::Tensor& piece : reply.pieces) piece = piece.to(state.device);
  if (state.operation == Operation::all_gather || state.operation == Operation::gather)
    state.result_shape.front() -= std::ssize(reply.absent);
  return at::cat(reply.pieces).view(state.result_shape);
}

std::optional<size_t> first_done(std::span<const Work> works, Question question) {
  if (works.empty()) throw std::invalid_argument("wait_any: there is no call to wait for; sleep instead");
  if (std::isnan(question.deadline)) throw std::invalid_argument("a deadline is NaN; give a time, or kNever");
  for (const Work& work : works) {
    if (!work.pending())
      throw std::logic_error("only a pending call can be waited for; check pending() first");
    question.tickets.push_back(work.state()->ticket.get());
  }
  const Answer answer = works.front().state()->channel->ask(question);
  return answer.numbers.empty() ? std::nullopt : std::optional<size_t>(answer.numbers.front());
}

bool Work::pending() const { return state_ && state_->ticket; }

bool Work::done() const {
  return state_ && (!pending() || first_done({this, 1}, {Question::About::done}).has_value());
}

bool Work::wait_until(double deadline) const {
  return (state_ && !pending()) || wait_any({this, 1}, deadline).has_value();
}

std::optional<size_t> wait_any(std::span<const Work> works, double deadline) {
  return first_done(works, {.about = Question::About::first_done, .deadline = deadline});
}

at::Tensor Work::wait() {
  if (state_ && gives_pieces(state_->operation)) misuse(state_->operation, "call wait_pieces(), not wait()");
  return result_of(*this, await_reply(*this));
}

std::vector<at::Tensor> Work::wait_pieces() {
  if (state_ && !gives_pieces(state_->operation)) misuse(state_->operation, "call wait(), not wait_pieces()");
  return own_pieces_of(*this, await_reply(*this));
}

void Work::wait_folded(const at::Tensor& result, const Fold& fold) {
  await_fold(*this, Operation::all_gather, result,
             [&](Reply reply) { fold(result_of(*this, std::move(reply)), result); });
}

void Work::wait_pieces_folded(const at::Tensor& result, const PiecesFold& fold) {
  await_fold(*this, Operation::all_gather_unequal, result,
             [&](Reply reply) { fold(own_pieces_of(*this, std::move(reply)), result); });
}

int Work::source() const {
  if (!state_ || pending()) throw std::logic_error("source: the sender is known only after wait()");
  return state_->source;
}

}  // namespace locogym
