#include "harness/host/relay.hpp"

#include <ATen/ATen.h>
#include <fmt/format.h>

#include <algorithm>

#include "results/table.hpp"

namespace locogym {
namespace {

// In the order of Reduce.
constexpr std::array<std::string_view, 8> kReduceNames{"sum",     "mean",    "min",    "max",
                                                       "product", "bit_and", "bit_or", "bit_xor"};

template <class Enumeration>
Enumeration choice_in(const Message& message, const char* key, std::span<const std::string_view> names) {
  const std::string name = message.text(key);
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) throw MalformedMessage(fmt::format("the {} '{:.40}' is unknown", key, name));
  return static_cast<Enumeration>(found - names.begin());
}

std::string pending_name(int64_t id) { return fmt::format("hosted.{}", id); }

// Communicator::send keeps no ticket, and Relay needs one to tell when the message has been received.
class TicketKeeper final : public Channel {
 public:
  explicit TicketKeeper(Channel& next) : next_(next) {}
  std::shared_ptr<Ticket> issue(Request request) override { return last = next_.issue(std::move(request)); }
  Reply wait(Ticket& ticket) override { return next_.wait(ticket); }

  std::shared_ptr<Ticket> last;

 private:
  Channel& next_;
};

const at::Tensor& only_input(const std::vector<at::Tensor>& inputs) {
  if (inputs.size() != 1) throw MalformedMessage("the call needs one tensor");
  return inputs.front();
}

Work start_call(const Communicator& comm, const Signature& call, const std::vector<at::Tensor>& inputs) {
  const auto like = [&] { return at::empty({1}, call.dtype).expand({call.elements}); };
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
           {"operation", results::name_of(call.operation)},
           {"members", request.group->members},
           {"dtype", dtype_name(call.dtype)},
           {"elements", call.elements},
           {"reduce", kReduceNames[static_cast<size_t>(call.reduce)]},
           {"peer", call.peer},
           {"tag", call.tag}},
          request.inputs};
}

void Relay::issue(const Message& message) {
  const Signature call{.operation = choice_in<Operation>(message, "operation", results::kOperationNames),
                       .dtype = dtype_named(message.text("dtype")),
                       .elements = message.integer("elements", 0, most_bytes_),
                       .reduce = choice_in<Reduce>(message, "reduce", kReduceNames),
                       .peer = static_cast<int>(message.integer("peer", INT32_MIN, INT32_MAX)),
                       .tag = static_cast<int>(message.integer("tag", INT32_MIN, INT32_MAX))};
  const std::vector<int64_t> members = message.integers("members", node_.num_nodes() - 1);
  const Communicator comm = node_.comm().subgroup({members.begin(), members.end()});
  int64_t bytes = 0;
  for (const at::Tensor& input : message.tensors) bytes += static_cast<int64_t>(input.nbytes());

  if (call.operation == Operation::send) {
    const auto keeper = std::make_shared<TicketKeeper>(*node_.channel());
    Communicator(keeper, Group::of(comm.members()), comm.rank())
        .send(only_input(message.tensors), call.peer, call.tag);
    hold(keeper->last, bytes);
    return;
  }
  const std::string name = pending_name(message.integer("id"));
  if (node_.saved_state().pending.contains(name)) throw MalformedMessage("two calls have one id");
  const Work work = start_call(comm, call, message.tensors);
  node_.pending(name) = work;
  hold(work.state()->ticket, bytes);
}

Message Relay::wait(const Message& message) {
  auto entry = node_.saved_state().pending.extract(pending_name(message.integer("id")));
  if (entry.empty() || !entry.mapped().pending())
    throw MalformedMessage("it waits for a call that is not in flight");
  Work& work = entry.mapped();
  const Operation operation = work.state()->operation;
  std::vector<at::Tensor> pieces;
  if (operation == Operation::all_gather_unequal || operation == Operation::all_to_all) {
    pieces = work.wait_pieces();
  } else if (at::Tensor result = work.wait(); result.defined()) {
    pieces.push_back(std::move(result));
  }
  return {{{"kind", "result"}, {"source", work.source()}}, std::move(pieces)};
}

void Relay::forget(const Message& message) {
  for (const int64_t id : message.integers("dropped")) node_.saved_state().pending.erase(pending_name(id));
}

void Relay::hold(const std::shared_ptr<Ticket>& ticket, int64_t bytes) {
  constexpr int64_t kBookkeeping = 4096;
  held_bytes_ += held_.emplace_back(Held{ticket, bytes + kBookkeeping}).bytes;
  if (held_bytes_ <= most_bytes_ && held_.size() < next_sweep_) return;
  std::erase_if(held_, [](const Held& held) { return held.ticket.expired(); });
  next_sweep_ = 2 * held_.size() + 64;
  held_bytes_ = 0;
  for (const Held& held : held_) held_bytes_ += held.bytes;
  if (held_bytes_ > most_bytes_) {
    throw std::runtime_error(
        fmt::format("its calls in flight and its unreceived messages exceed its memory, {}",
                    results::format_bytes(static_cast<double>(most_bytes_))));
  }
}

}  // namespace locogym
