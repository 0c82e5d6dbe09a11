#include "locogym/communicator.hpp"

#include <ATen/ATen.h>
#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <stdexcept>

#include "harness/toolkit/int8_blocks.hpp"
#include "harness/toolkit/work.hpp"
#include "locogym/random.hpp"

namespace locogym {
namespace {

void require_dense(Operation operation, const at::Tensor& tensor) {
  if (!tensor.defined()) misuse(operation, "the tensor is undefined");
  constexpr int64_t kMostBytes = int64_t{1} << 36U;
  if (tensor.numel() > kMostBytes / tensor.element_size()) {
    misuse(operation, fmt::format("{} values are more than the limit of 64 GiB a tensor; send them in parts",
                                  tensor.numel()));
  }
  if (tensor.layout() != at::kStrided) misuse(operation, "send a sparse tensor's indices and values instead");
}

at::Tensor flat_copy(const at::Tensor& tensor) {
  return tensor.detach().clone(at::MemoryFormat::Contiguous).view({-1});
}

// A request that describes `tensor` but does not carry it.
Request describing(Operation operation, const at::Tensor& tensor, int peer = 0, Reduce reduce = Reduce::sum) {
  require_dense(operation, tensor);
  if (reduce >= Reduce::int8_sum &&
      (tensor.scalar_type() != at::kByte || operation == Operation::reduce_scatter ||
       !int8_blocks::can_be_message(tensor.numel()))) {
    misuse(operation, "int8_sum and int8_mean are for an all-reduce or reduce of what Wire::pack has made");
  }
  if (reduce >= Reduce::bit_and && !at::isIntegralType(tensor.scalar_type(), /*includeBool=*/true)) {
    misuse(operation,
           fmt::format("bit operations need integers, not {}", at::toString(tensor.scalar_type())));
  }
  if (reduce == Reduce::mean && tensor.scalar_type() == at::kBool) {
    misuse(operation, "bool has no mean; convert it to a number first");
  }
  return {.signature = {operation, tensor.scalar_type(), tensor.numel(), reduce, peer},
          .device = tensor.device()};
}

Request carrying(Operation operation, const at::Tensor& tensor, int peer = 0, Reduce reduce = Reduce::sum) {
  Request request = describing(operation, tensor, peer, reduce);
  request.inputs = {flat_copy(tensor)};
  return request;
}

std::vector<int64_t> stacked_shape(int count, const at::Tensor& tensor) {
  std::vector<int64_t> shape = tensor.sizes().vec();
  shape.insert(shape.begin(), count);
  return shape;
}

void await_into(const Work& work, const at::Tensor& output) {
  const Reply reply = await_reply(work);
  if (!reply.pieces.empty()) output.detach().copy_(reply.pieces.front().view(output.sizes()));
}

std::vector<int> ranks_but(const Group& group, std::vector<int> nodes) {
  std::ranges::sort(nodes);
  std::vector<int> ranks(group.size());
  std::iota(ranks.begin(), ranks.end(), 0);
  if (!nodes.empty())
    std::erase_if(ranks, [&](int rank) { return std::ranges::binary_search(nodes, group.members[rank]); });
  return ranks;
}

}  // namespace

std::shared_ptr<const Group> Group::of(std::vector<int> members, bool harness, int64_t context) {
  uint64_t key = 1 + static_cast<uint64_t>(context);
  for (const int member : members) key = Random::mix(key) + static_cast<uint64_t>(member);
  const bool is_ascending = std::ranges::is_sorted(members);
  return std::make_shared<const Group>(
      Group{std::move(members), context, Random::mix(key) * 2 + (harness ? 1 : 0), 0, is_ascending});
}

std::shared_ptr<const Group> Group::world(int nodes, bool harness, int servers) {
  std::vector<int> members(nodes);
  std::iota(members.begin(), members.end(), 0);
  Group group = *of(std::move(members), harness);
  group.servers = servers;
  return std::make_shared<const Group>(std::move(group));
}

JoinedPieces JoinedPieces::of(const std::vector<at::Tensor>& pieces) {
  std::vector<at::Tensor> flat;
  std::vector<int64_t> starts{0};
  for (const at::Tensor& piece : pieces) {
    flat.push_back(piece.detach().reshape({-1}).to(pieces.front().device()));
    starts.push_back(starts.back() + piece.numel());
  }
  return {at::cat(flat), std::move(starts)};
}

std::vector<at::Tensor> JoinedPieces::pieces() const {
  std::vector<at::Tensor> all(count());
  for (int64_t i = 0; i < count(); ++i) all[i] = piece(i);
  return all;
}

Communicator::Communicator(std::shared_ptr<Channel> channel, std::shared_ptr<const Group> group, int rank)
    : channel_(std::move(channel)), group_(std::move(group)), rank_(rank) {}

int Communicator::size() const { return group_->size(); }
const std::vector<int>& Communicator::members() const { return group_->members; }

Communicator Communicator::subgroup(const std::vector<int>& ranks) const {
  std::vector<int> members;
  std::vector<bool> seen(size());
  for (const int rank : ranks) {
    if (rank < 0 || rank >= size() || seen[rank]) {
      throw std::invalid_argument(
          fmt::format("subgroup: rank {} is repeated or outside 0 to {}", rank, size() - 1));
    }
    seen[rank] = true;
    members.push_back(group_->members[rank]);
  }
  if (rank_ >= size() || !seen[rank_])
    throw std::invalid_argument(fmt::format("subgroup: the caller, {}, is no member", rank_));
  return {channel_, Group::of(std::move(members)),
          static_cast<int>(std::ranges::find(ranks, rank_) - ranks.begin())};
}

Communicator Communicator::without(const std::vector<int>& nodes) const {
  return subgroup(ranks_but(*group_, nodes));
}

std::vector<int> Communicator::took_part() const { return ranks_but(*group_, channel_->last_absent); }

Work Communicator::start(Request request, std::vector<int64_t> result_shape) const {
  const Signature& signature = request.signature;
  const bool any_source = signature.operation == Operation::recv && signature.peer == kAnySource;
  const bool is_message = signature.operation == Operation::send || signature.operation == Operation::recv;
  if (!is_message && rank_ >= size())
    misuse(signature.operation, "a server takes no part in collectives; send and receive instead");
  if (!any_source && (signature.peer < 0 || signature.peer >= size() + (is_message ? group_->servers : 0))) {
    misuse(signature.operation, fmt::format("rank {} is outside 0 to {}", signature.peer, size() - 1));
  }
  request.group = group_;
  request.rank = rank_;
  auto state = std::make_shared<WorkState>(
      WorkState{channel_, nullptr, signature.operation, std::move(result_shape), request.device});
  state->ticket = channel_->issue(std::move(request));
  return Work(std::move(state));
}

void Communicator::all_reduce(const at::Tensor& tensor, Reduce reduce) const {
  Request request = describing(Operation::all_reduce, tensor, 0, reduce);
  request.in_place = tensor.is_contiguous();
  request.inputs = {request.in_place ? tensor.detach().view({-1}) : flat_copy(tensor)};
  await_into(start(std::move(request), {}), tensor);
}

void Communicator::broadcast(const at::Tensor& tensor, int root) const {
  await_into(start_broadcast(tensor, root), tensor);
}

void Communicator::reduce(const at::Tensor& tensor, int root, Reduce reduce) const {
  await_into(start_reduce(tensor, root, reduce), tensor);
}

at::Tensor Communicator::all_gather(const at::Tensor& tensor) const {
  return start_all_gather(tensor).wait();
}

void Communicator::all_gather_fold(const at::Tensor& tensor, const at::Tensor& result,
                                   const Fold& fold) const {
  start_all_gather(tensor).wait_folded(result, fold);
}

at::Tensor Communicator::gather(const at::Tensor& tensor, int root) const {
  return start_gather(tensor, root).wait();
}

std::vector<at::Tensor> Communicator::all_gather_unequal(const at::Tensor& tensor) const {
  return start_all_gather_unequal(tensor).wait_pieces();
}

void Communicator::scatter(const at::Tensor& output, const at::Tensor& pieces, int root) const {
  await_into(start_scatter(output, pieces, root), output);
}

at::Tensor Communicator::reduce_scatter(const at::Tensor& tensor, Reduce reduce) const {
  return start_reduce_scatter(tensor, reduce).wait();
}

std::vector<at::Tensor> Communicator::all_to_all(const std::vector<at::Tensor>& pieces) const {
  return start_all_to_all(pieces).wait_pieces();
}

JoinedPieces Communicator::all_to_all_joined(JoinedPieces pieces) const {
  require_dense(Operation::all_to_all, pieces.values);
  if (pieces.count() != size() || pieces.starts.front() != 0 ||
      pieces.starts.back() != pieces.values.numel() || !std::ranges::is_sorted(pieces.starts)) {
    misuse(Operation::all_to_all, fmt::format("{} members need {} starts that rise from 0 to the {} values",
                                              size(), size() + 1, pieces.values.numel()));
  }
  const at::Device device = pieces.values.device();
  Reply reply = await_reply(start_joined({flat_copy(pieces.values), std::move(pieces.starts)}));
  if (!reply.starts.empty()) return {reply.pieces.front().clone(), std::move(reply.starts)};
  reply.pieces.front() = reply.pieces.front().to(device);
  return JoinedPieces::of(reply.pieces);
}

void Communicator::barrier() const { start_barrier().wait(); }

void Communicator::send(const at::Tensor& tensor, int destination, int tag) const {
  Request request = carrying(Operation::send, tensor, destination);
  request.signature.tag = tag;
  static_cast<void>(start(std::move(request), {}));
}

int Communicator::recv(const at::Tensor& tensor, int source, int tag) const {
  const Work work = start_recv(tensor, source, tag);
  await_into(work, tensor);
  return work.source();
}

std::optional<int> Communicator::recv_until(const at::Tensor& tensor, int source, double deadline,
                                            int tag) const {
  const Work work = start_recv(tensor, source, tag);
  if (!first_done({&work, 1},
                  {.about = Question::About::first_done, .deadline = deadline, .withdraws = true}))
    return std::nullopt;
  await_into(work, tensor);
  return work.source();
}

Work Communicator::start_all_reduce(const at::Tensor& tensor, Reduce reduce) const {
  Request request = carrying(Operation::all_reduce, tensor, 0, reduce);
  return start(std::move(request), tensor.sizes().vec());
}

Work Communicator::start_broadcast(const at::Tensor& tensor, int root) const {
  Request request = rank_ == root ? carrying(Operation::broadcast, tensor, root)
                                  : describing(Operation::broadcast, tensor, root);
  return start(std::move(request), tensor.sizes().vec());
}

Work Communicator::start_reduce(const at::Tensor& tensor, int root, Reduce reduce) const {
  Request request = carrying(Operation::reduce, tensor, root, reduce);
  return start(std::move(request), tensor.sizes().vec());
}

Work Communicator::start_all_gather(const at::Tensor& tensor) const {
  Request request = carrying(Operation::all_gather, tensor);
  return start(std::move(request), stacked_shape(size(), tensor));
}

Work Communicator::start_gather(const at::Tensor& tensor, int root) const {
  Request request = carrying(Operation::gather, tensor, root);
  return start(std::move(request), stacked_shape(size(), tensor));
}

Work Communicator::start_all_gather_unequal(const at::Tensor& tensor) const {
  Request request = carrying(Operation::all_gather_unequal, tensor);
  request.signature.elements = 0;
  return start(std::move(request), {});
}

Work Communicator::start_scatter(const at::Tensor& like, const at::Tensor& pieces, int root) const {
  Request request = describing(Operation::scatter, like, root);
  if (rank_ == root) {
    require_dense(Operation::scatter, pieces);
    if (pieces.numel() != size() * like.numel() || pieces.scalar_type() != like.scalar_type()) {
      misuse(Operation::scatter, fmt::format("the root has {} {} values, but needs {} pieces of {} {} values",
                                             pieces.numel(), at::toString(pieces.scalar_type()), size(),
                                             like.numel(), at::toString(like.scalar_type())));
    }
    request.inputs = {flat_copy(pieces)};
  }
  return start(std::move(request), like.sizes().vec());
}

Work Communicator::start_reduce_scatter(const at::Tensor& tensor, Reduce reduce) const {
  Request request = carrying(Operation::reduce_scatter, tensor, 0, reduce);
  std::vector<int64_t> shape = at::atleast_1d(tensor).sizes().vec();
  if (shape[0] % size() != 0) {
    misuse(Operation::reduce_scatter,
           fmt::format("a first axis of {} does not cut into {} equal parts; pad it", shape[0], size()));
  }
  shape[0] /= size();
  return start(std::move(request), std::move(shape));
}

Work Communicator::start_all_to_all(const std::vector<at::Tensor>& pieces) const {
  if (std::ssize(pieces) != size()) {
    misuse(Operation::all_to_all, fmt::format("got {} pieces for {} members", pieces.size(), size()));
  }
  for (const at::Tensor& piece : pieces) {
    require_dense(Operation::all_to_all, piece);
    if (piece.scalar_type() != pieces.front().scalar_type())
      misuse(Operation::all_to_all, "pieces differ in dtype");
  }
  return start_joined(JoinedPieces::of(pieces));
}

Work Communicator::start_joined(JoinedPieces own) const {
  return start({.signature = {Operation::all_to_all, own.values.scalar_type()},
                .inputs = {own.values},
                .device = own.values.device(),
                .starts = std::move(own.starts)},
               {});
}

Work Communicator::start_barrier() const { return start({}, {}); }

Work Communicator::start_recv(const at::Tensor& like, int source, int tag) const {
  Request request = describing(Operation::recv, like, source);
  request.signature.tag = tag;
  return start(std::move(request), like.sizes().vec());
}

}  // namespace locogym
