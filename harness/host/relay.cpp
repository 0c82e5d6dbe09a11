#include "harness/host/relay.hpp"

#include <ATen/ATen.h>
#include <c10/util/ScopeExit.h>
#include <fmt/format.h>

#include <algorithm>

#include "harness/base/text.hpp"
#include "harness/toolkit/work.hpp"

namespace locogym {
namespace {

// In the order of Reduce.
constexpr std::array<std::string_view, 10> kReduceNames{
    "sum", "mean", "min", "max", "product", "bit_and", "bit_or", "bit_xor", "int8_sum", "int8_mean"};

template <class Enumeration>
Enumeration choice_in(const Message& message, const char* key, std::span<const std::string_view> names) {
  const std::string name = message.text(key);
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) throw MalformedMessage(fmt::format("the {} '{:.40}' is unknown", key, name));
  return static_cast<Enumeration>(found - names.begin());
}

std::string pending_name(int64_t id) { return fmt::format("hosted.{}", id); }

const at::Tensor& only_input(const std::vector<at::Tensor>& inputs) {
  if (inputs.size() != 1) throw MalformedMessage("the call needs one tensor");
  return inputs.front();
}

Work start_call(const Communicator& comm, const Signature& call, const std::vector<at::Tensor>& inputs,
                at::Device device) {
  const auto like = [&] {
    return at::empty({1}, at::dtype(call.dtype).device(device)).expand({call.elements});
  };
  const bool is_root = comm.rank() == call.peer;
  switch (call.operation) {
    case Operation::all_reduce:
      return comm.start_all_reduce(only_input(inputs), call.reduce);
    case Operation::reduce_scatter:
      return comm.start_reduce_scatter(only_input(inputs), call.reduce);
    case Operation::all_gather:
      return comm.start_all_gather(only_input(inputs));
    case Operation::all_gather_unequal:
      return comm.start_all_gather_unequal(only_input(inputs));
    case Operation::broadcast:
      return comm.start_broadcast(is_root ? only_input(inputs) : like(), call.peer);
    case Operation::reduce:
      return comm.start_reduce(only_input(inputs), call.peer, call.reduce);
    case Operation::gather:
      return comm.start_gather(only_input(inputs), call.peer);
    case Operation::scatter:
      return comm.start_scatter(like(), is_root ? only_input(inputs) : at::Tensor(), call.peer);
    case Operation::all_to_all:
      return comm.start_all_to_all(inputs);
    case Operation::recv:
      return comm.start_recv(like(), call.peer, call.tag);
    default:
      return comm.start_barrier();
  }
}

}  // namespace

Message message_for(const Request& request, int64_t id) {
  const Signature& call = request.signature;
  return {{{"kind", "issue"},
           {"id", id},
           {"operation", name_of(call.operation)},
           {"members", request.group->members},
           {"context", request.group->context},
           {"dtype", dtype_name(call.dtype)},
           {"elements", call.elements},
           {"reduce", kReduceNames[static_cast<size_t>(call.reduce)]},
           {"peer", call.peer},
           {"tag", call.tag}},
          request.pieces()};
}

Message message_for(const Question& question, const std::vector<int64_t>& ids) {
  if (question.about == Question::About::score) return {{{"kind", "score"}}, {question.weights}};
  Message message{{{"kind", "ask"},
                   {"about", Question::kNames[static_cast<size_t>(question.about)]},
                   {"ids", ids},
                   {"node", question.node},
                   {"withdraws", question.withdraws ? 1 : 0}}};
  if (question.deadline < kNever) message.head["deadline"] = std::max(0.0, question.deadline);
  return message;
}

// Passes calls on to the meter, and counts the memory that they keep alive in the harness.
class Relay::Ledger final : public Channel {
 public:
  Ledger(Endpoint& meter, int64_t most_bytes) : meter_(meter), most_bytes_(most_bytes) {}

  std::shared_ptr<Ticket> issue(Request request) override {
    for (const at::Tensor& input : request.inputs) {
      const auto bytes = static_cast<int64_t>(input.nbytes()) + kBookkeeping;
      held_.push_back({input.storage().getWeakStorageImpl(), bytes});
      estimate_ += bytes;
    }
    estimate_ += kBookkeeping;
    if (estimate_ > most_bytes_ || held_.size() >= next_count_) count();
    return meter_.issue(std::move(request));
  }

  Reply wait(Ticket& ticket) override { return meter_.wait(ticket); }
  Reply wait_to_fold(Ticket& ticket) override { return meter_.wait_to_fold(ticket); }
  void end_fold(const at::Tensor& result) override { meter_.end_fold(result); }
  Answer ask(const Question& question) override { return meter_.ask(question); }

 private:
  static constexpr int64_t kBookkeeping = 2048;  // bytes for a call, and for each of its tensors

  struct Held {
    c10::weak_intrusive_ptr<c10::StorageImpl> storage;
    int64_t bytes;
  };

  void count() {
    std::erase_if(held_, [](const Held& held) { return held.storage.expired(); });
    next_count_ = 2 * held_.size() + 64;
    estimate_ = kBookkeeping * std::ssize(meter_.open_calls());
    for (const Held& held : held_) estimate_ += held.bytes;
    if (estimate_ > most_bytes_) {
      throw std::runtime_error(
          fmt::format("its calls in flight and its unreceived messages exceed its memory, {}",
                      format_bytes(static_cast<double>(most_bytes_))));
    }
  }

  Endpoint& meter_;
  int64_t most_bytes_;
  std::vector<Held> held_;
  int64_t estimate_ = 0;  // never too low
  size_t next_count_ = 0;
};

Relay::Relay(LocalNode& node, Endpoint& endpoint, int64_t most_bytes, at::Device device)
    : node_(node),
      most_bytes_(most_bytes),
      device_(device),
      ledger_(std::make_shared<Ledger>(endpoint, most_bytes)) {}

void Relay::issue(const Message& message) {
  forget(message);
  try {
    message.text("kind") == "score" ? node_.score(only_input(message.tensors)) : start(message);
  } catch (const std::invalid_argument& misuse) {
    if (!message.head.contains("where")) throw;
    throw std::invalid_argument(fmt::format("{} (at {})", misuse.what(), message.text("where")));
  }
}

void Relay::start(const Message& message) {
  const Signature call{.operation = choice_in<Operation>(message, "operation", kOperationNames),
                       .dtype = dtype_named(message.text("dtype")),
                       .elements = message.integer("elements", 0, most_bytes_),
                       .reduce = choice_in<Reduce>(message, "reduce", kReduceNames),
                       .peer = static_cast<int>(message.integer("peer", INT32_MIN, INT32_MAX)),
                       .tag = static_cast<int>(message.integer("tag", INT32_MIN, INT32_MAX))};
  const std::vector<int64_t> members = message.integers("members", node_.num_nodes() - 1);
  const int64_t context = message.integer("context");
  const bool is_world = context == 0 && std::ranges::equal(members, node_.world()->members);
  const Communicator own = is_world ? node_.comm() : node_.comm().subgroup({members.begin(), members.end()});
  const Communicator comm(
      ledger_, is_world ? node_.world() : Group::of(own.members(), /*harness=*/false, context), own.rank());
  if (call.operation == Operation::send) {
    comm.send(only_input(message.tensors), call.peer, call.tag);
    return;
  }
  const std::string name = pending_name(message.integer("id"));
  if (node_.saved_state().pending.contains(name)) throw MalformedMessage("two calls have one id");
  node_.pending(name) = start_call(comm, call, message.tensors, device_);
}

Work& Relay::call_in_flight(int64_t id) const {
  const auto found = node_.saved_state().pending.find(pending_name(id));
  if (found == node_.saved_state().pending.end() || !found->second.pending())
    throw MalformedMessage("it waits for a call that is not in flight");
  return found->second;
}

Work Relay::take_call_in_flight(int64_t id) {
  Work work = call_in_flight(id);
  node_.saved_state().pending.erase(pending_name(id));
  return work;
}

Message Relay::wait(const Message& message) {
  forget(message);
  if (message.text("kind") == "ask") return ask(message);
  Work work = take_call_in_flight(message.integer("id"));
  const Operation operation = work.state()->operation;
  Message reply{{{"kind", "result"}}};
  try {
    if (operation == Operation::all_gather_unequal || operation == Operation::all_to_all) {
      reply.tensors = work.wait_pieces();
    } else if (at::Tensor result = work.wait(); result.defined()) {
      reply.tensors.push_back(std::move(result));
    }
  } catch (const PeerLost& loss) {
    reply.head["loss"] = loss.what();
  }
  reply.head.update({{"source", work.source()}, {"absent", work.state()->absent}});
  return reply;
}

Message Relay::wait_to_fold(const Message& message) {
  forget(message);
  const Work work = take_call_in_flight(message.integer("id"));
  Reply reply = await_reply(work, &Channel::wait_to_fold);
  auto on_failure = c10::make_scope_exit([&] { ledger_->end_fold({}); });
  const at::Tensor folded = reply.folded;
  Message answer{{{"kind", "result"}, {"is_folded", folded.defined()}, {"absent", work.state()->absent}},
                 {folded.defined() ? folded : result_of(work, std::move(reply))}};
  on_failure.release();
  return answer;
}

Message Relay::ask(const Message& message) {
  Question question{.about = choice_in<Question::About>(message, "about", Question::kNames),
                    .withdraws = message.integer("withdraws") != 0,
                    .node = static_cast<int>(message.integer("node", 0, node_.num_nodes() - 1))};
  const Json deadline = message.head.value("deadline", Json(kNever));
  if (!deadline.is_number() || question.about == Question::About::score)
    throw MalformedMessage("it asks no question");
  question.deadline = question.about == Question::About::done ? 0 : deadline.get<double>();
  const std::vector<int64_t> ids = message.integers("ids");
  for (const int64_t id : ids) question.tickets.push_back(call_in_flight(id).state()->ticket.get());
  const Answer answer = ledger_->ask(question);
  if (question.withdraws && answer.numbers.empty()) {
    for (const int64_t id : ids) node_.saved_state().pending.erase(pending_name(id));
  }
  return {{{"kind", "result"}, {"numbers", answer.numbers}, {"now", answer.now}}};
}

void Relay::forget(const Message& message) {
  for (const int64_t id : message.integers("dropped")) node_.saved_state().pending.erase(pending_name(id));
}

}  // namespace locogym
