#include "harness/checkpoint/node_snapshot.hpp"

#include <fmt/format.h>

#include <set>

#include "harness/engine/report_fields.hpp"
#include "harness/toolkit/abilities.hpp"

namespace locogym {

// The `fields` of this file are the stored format: a change needs a new kCheckpointVersion.

template <class Archive>
void fields(Archive& archive, KeptTensor& value) {
  archive(value.values, value.on_host);
}
template <class Archive>
void fields(Archive& archive, KeptWork& value) {
  archive(value.call, value.result_shape, value.on_host);
}

namespace {

struct SavedCall {
  Signature signature;
  std::vector<int> members;
  int rank = 0;
  std::vector<at::Tensor> inputs;
  int64_t number = 0;
  bool completed = false;
  Reply reply;
  int64_t source_number = 0;
  int64_t context = 0;  // stored apart; see contexts_of
};

struct SavedNode {
  std::vector<at::Tensor> regions;  // as regions_of() lists them
  std::map<int, at::Tensor> touched_rows;
  KeptState state;
  Endpoint::Meter meter;
  std::vector<SavedCall> unreceived;  // other nodes' sends to this one
  std::vector<SavedCall> calls;       // its own, in order
  std::string strategy;
};

template <class Archive>
void fields(Archive& archive, SavedCall& value) {
  archive(value.signature, value.members, value.rank, value.inputs, value.number, value.completed,
          value.reply.pieces, value.reply.source, value.source_number);
}
template <class Archive>
void fields(Archive& archive, SavedNode& value) {
  archive(value.regions, value.touched_rows, value.state.tensors, value.state.counters, value.meter.traffic,
          value.meter.calls, value.unreceived, value.calls, value.state.pending, value.strategy);
}

// What version 2 adds at the end of a node's record.
template <class Archive>
void contexts_of(Archive& archive, SavedNode& value) {
  for (auto* calls : {&value.unreceived, &value.calls}) {
    for (SavedCall& call : *calls) archive(call.context);
  }
}

// Gradients too, as a strategy need not zero them.
std::vector<at::Tensor> regions_of(const Replica& replica) {
  const Weights& weights = replica.weights();
  return {weights.parameters, weights.buffers, weights.counters, weights.frozen, replica.gradients()};
}

SavedCall save_call(const PostedCall& call) {
  const Request& request = call.request;
  SavedCall saved{request.signature,     request.group->members, request.rank, request.pieces(),
                  call.number,           call.completed.fired,   {},           call.source_number,
                  request.group->context};
  // An all-gather whose result every member still holds is saved as yet to happen: N pieces in all, not N². A
  // process can know that only of a group that is all its own.
  const std::shared_ptr<Gathered>& gathered = call.reply.gathered;
  if (gathered && gathered.use_count() == request.group->size()) {
    saved.inputs = {gathered->pieces[request.rank]};
    saved.completed = false;
  } else {
    saved.reply = {pieces_of(call.reply), call.reply.source};
  }
  return saved;
}

// The exchange trusts a request, which a Communicator has checked. A file's must be checked here.
bool is_sound(const SavedCall& call, int nodes) {
  const Signature& signature = call.signature;
  const auto size = static_cast<int>(call.members.size());
  const std::set<int> members(call.members.begin(), call.members.end());
  const auto is_flat = [&](const at::Tensor& piece) {
    return piece.defined() && piece.dim() == 1 && piece.scalar_type() == signature.dtype;
  };
  if (call.context < 0 || call.rank < 0 || call.rank >= size || std::ssize(members) != size ||
      *members.begin() < 0 || *members.rbegin() >= nodes || signature.operation > Operation::barrier ||
      signature.reduce > Reduce::int8_mean || signature.peer >= size ||
      signature.peer < (signature.operation == Operation::recv ? kAnySource : 0) ||
      !std::ranges::all_of(call.inputs, is_flat) || !std::ranges::all_of(call.reply.pieces, is_flat)) {
    return false;
  }
  if (call.completed && signature.operation != Operation::send) return true;
  const auto carries = [&](int64_t pieces) {
    return call.inputs.size() == 1 && call.inputs[0].numel() % pieces == 0 &&
           call.inputs[0].numel() / pieces == signature.elements;
  };
  switch (signature.operation) {
    case Operation::recv:
    case Operation::barrier:
      return call.inputs.empty();
    case Operation::all_to_all:
      return std::ssize(call.inputs) == size;
    case Operation::all_gather_unequal:
      return call.inputs.size() == 1;
    case Operation::broadcast:
      return call.rank == signature.peer ? carries(1) : call.inputs.empty();
    case Operation::scatter:
      return call.rank == signature.peer ? carries(size) : call.inputs.empty();
    default:
      return carries(1);
  }
}

std::shared_ptr<PostedCall> load_call(SavedCall saved, int nodes, at::Device device) {
  if (!is_sound(saved, nodes))
    throw std::runtime_error("the checkpoint holds a call that no node could have made");
  for (at::Tensor& input : saved.inputs) input = input.to(device);
  auto call = std::make_shared<PostedCall>();
  call->request = {saved.signature, Group::of(std::move(saved.members), /*harness=*/false, saved.context),
                   saved.rank, std::move(saved.inputs)};
  if (Request& request = call->request;
      request.signature.operation == Operation::all_to_all && !saved.completed) {
    auto [joined, starts] = JoinedPieces::of(request.inputs);
    request.inputs = {joined};
    request.starts = std::move(starts);
  }
  call->number = saved.number;
  call->completed.fired = saved.completed;
  call->reply = std::move(saved.reply);
  call->source_number = saved.source_number;
  return call;
}

// Throws if the strategy holds a call that is not in it.
KeptState whole_state(NodeRunner& runner) {
  std::map<const Ticket*, int64_t> numbers;  // of the calls that the strategy may still wait for
  const auto& open_calls = runner.endpoint().open_calls();
  for (const auto& [number, open] : open_calls) {
    if (const std::shared_ptr<Ticket> ticket = open.ticket.lock()) numbers[ticket.get()] = number;
  }
  KeptState state = keep_state(runner.node(), [&](Ticket& ticket) -> std::optional<int64_t> {
    const auto found = numbers.find(&ticket);
    return found == numbers.end() ? std::nullopt : std::optional(found->second);
  });
  for (const auto& [ticket, number] : numbers) {
    if (std::ranges::any_of(state.pending, [&](const auto& work) { return work.second.call == number; }))
      continue;
    const Request& request = open_calls.at(number).call->request;
    throw std::runtime_error(fmt::format(
        "its {} is in flight in a Work that a checkpoint cannot see; keep it in node.pending(NAME)",
        describe(request.signature, *request.group, runner.node().num_nodes())));
  }
  return state;
}

std::map<int, at::Tensor> touched_rows_of(Replica& replica) {
  std::map<int, at::Tensor> touched;
  for (const auto& [table, rows] : replica.all_touched_rows()) touched[table] = replica.touched_rows(table);
  return touched;
}

using Reopened = std::map<int64_t, std::pair<std::shared_ptr<Ticket>, Operation>>;

void restore_strategy(NodeRunner& runner, const std::map<int, at::Tensor>& touched_rows,
                      const KeptState& state, const Reopened& reopened, std::string_view strategy) {
  LocalNode& node = runner.node();
  const at::Device device = runner.stream().device();
  // What the node will free must be made on its own stream, or the allocator could reuse it too soon.
  runner.stream().take_over({});
  const c10::OptionalStreamGuard on_own_stream(runner.stream().own());
  for (const int table : node.replica().layout().slots(TensorKind::row_sparse)) {
    if (touched_rows.contains(table))
      node.replica().all_touched_rows()[table] = touched_rows.at(table).to(device);
  }
  restore_state(node, state, device, [&](int64_t call) { return reopened.at(call); });
  runner.strategy().load_state(node, strategy);
  node.adopt_rebound();
  runner.stream().hand_over({});
}

// The same for a strategy in the harness and in a child, which may overstate its overhead only so far.
int64_t size_of(const Handover& handover, const Strategy& strategy) {
  constexpr int64_t kMostFraming = 1 << 16;
  int64_t model = 0;
  for (const at::Tensor& region : handover.regions)
    model += region.defined() ? static_cast<int64_t>(region.nbytes()) : 0;
  int64_t state = std::ssize(handover.strategy);
  if (const auto* stand_in = dynamic_cast<const StandIn*>(&strategy))
    state -= std::min({stand_in->saved_overhead(), state, model + kMostFraming});
  for (const auto& [name, tensor] : handover.state.tensors) {
    if (name != kNamedWeights)
      state += static_cast<int64_t>(tensor.values.nbytes());  // only the harness reads those
  }
  return model + state + static_cast<int64_t>(sizeof(int64_t) * handover.state.counters.size());
}

}  // namespace

std::string snapshot(NodeRunner& runner, Exchange& exchange) {
  LocalNode& node = runner.node();
  SavedNode saved;
  saved.strategy = runner.strategy().save_state(node);
  saved.regions = regions_of(node.replica());
  saved.touched_rows = touched_rows_of(node.replica());
  saved.meter = runner.endpoint().meter();
  for (const auto& send : exchange.unreceived(node.rank())) saved.unreceived.push_back(save_call(*send));
  for (const auto& [number, open] : runner.endpoint().open_calls())
    saved.calls.push_back(save_call(*open.call));
  saved.state = whole_state(runner);
  Packer packer;
  contexts_of(packer(saved), saved);
  return packer.take();
}

void restore(NodeRunner& runner, Exchange& exchange, std::string_view bytes) {
  Unpacker unpacker(bytes);
  auto saved = unpacker.next<SavedNode>();
  if (!unpacker.at_end()) contexts_of(unpacker, saved);
  LocalNode& node = runner.node();
  const at::Device device = runner.stream().device();
  const std::vector<at::Tensor> regions = regions_of(node.replica());
  for (size_t i = 0; i < regions.size(); ++i) refill(regions[i], saved.regions.at(i), "model");

  runner.endpoint().reset(saved.meter);
  for (SavedCall& send : saved.unreceived)
    exchange.post(load_call(std::move(send), exchange.nodes(), device));
  Reopened reopened;
  for (SavedCall& own : saved.calls) {
    const auto call = load_call(std::move(own), exchange.nodes(), device);
    reopened[call->number] = {runner.endpoint().reopen(call), call->request.signature.operation};
  }
  restore_strategy(runner, saved.touched_rows, saved.state, reopened, saved.strategy);
}

Handover hand_over(NodeRunner& runner) {
  Replica& replica = runner.node().replica();
  Handover handover;
  handover.strategy = runner.strategy().save_state(runner.node());
  // Every node has the frozen weights from the start.
  for (const at::Tensor& region : regions_of(replica))
    handover.regions.push_back(region.is_same(replica.weights().frozen) ? at::Tensor() : region.clone());
  handover.touched_rows = touched_rows_of(replica);
  handover.state = whole_state(runner);
  for (auto& [name, tensor] : handover.state.tensors) tensor.values = tensor.values.clone();
  const auto& open_calls = runner.endpoint().open_calls();
  for (const auto& [name, work] : handover.state.pending)
    handover.calls.push_back(open_calls.at(work.call).call);
  std::ranges::sort(handover.calls, {}, &PostedCall::number);
  handover.next_call = runner.endpoint().meter().calls;
  handover.bytes = size_of(handover, runner.strategy());
  runner.stream().synchronise();
  return handover;
}

void take_over(NodeRunner& runner, const Handover& handover, const Carrier::Calls& calls) {
  const std::vector<at::Tensor> regions = regions_of(runner.node().replica());
  for (size_t i = 0; i < regions.size(); ++i) {
    if (handover.regions[i].defined()) regions[i].copy_(handover.regions[i]);
  }
  runner.endpoint().reset({.calls = handover.next_call});
  Reopened reopened;
  for (const auto& call : calls)
    reopened[call->number] = {runner.endpoint().adopt(call), call->request.signature.operation};
  restore_strategy(runner, handover.touched_rows, handover.state, reopened, handover.strategy);
  runner.stream().synchronise();
}

}  // namespace locogym
