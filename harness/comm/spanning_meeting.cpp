#include "harness/comm/spanning_meeting.hpp"

#include <ATen/ATen.h>

#include <algorithm>

#include "harness/comm/gathered.hpp"
#include "harness/toolkit/int8_blocks.hpp"

namespace locogym {

SpanningMeeting::SpanningMeeting(Meeting meeting, int64_t number, Placement placement, int process,
                                 ParallelFor parallel_for)
    : meeting_(std::move(meeting)),
      number_(number),
      placement_(placement),
      process_(process),
      parallel_for_(std::move(parallel_for)) {
  for (int rank = 0; rank < meeting_.group->size(); ++rank) {
    ranks_[placement.process_of(meeting_.group->members[rank])].push_back(rank);
  }
  for (const auto& [other, ranks] : ranks_) {
    if (other != process_) peers_.push_back(other);
  }
  // Each starts with the one after itself, or all would crowd the first one's link while the others idle.
  std::ranges::rotate(peers_, std::ranges::upper_bound(peers_, process_));
  for (const int rank : ranks_.at(process_))
    own_signatures_.push_back(meeting_.calls[rank]->request.signature);
  if (!all_agree(own_signatures_) || !is_reduction(signature().operation)) return;

  own_subtrees_ = subtrees_of(process_);
  for (Subtree& subtree : own_subtrees_) {
    std::vector<Subtree> leaves;
    for (int rank = subtree.first; rank < subtree.first + subtree.count; ++rank) {
      leaves.push_back({rank, 1, meeting_.calls[rank]->request.inputs.front()});
    }
    subtree.value = leaves.front().value;
    if (leaves.size() == 1) continue;
    subtree.value = at::empty_like(subtree.value);
    reduce_subtrees(leaves, below_root(signature().reduce), {&subtree.value, 1}, parallel_for_);
  }
}

std::vector<Subtree> SpanningMeeting::subtrees_of(int process) const {
  const NodeShare share = placement_.share(process);
  return whole_subtrees(meeting_.group->size(),
                        [&](int rank) { return share.holds(meeting_.group->members[rank]); });
}

// The elements of a reduction that `process` finishes.
at::Tensor SpanningMeeting::part_for(int process, const at::Tensor& whole) const {
  const std::vector<int>& ranks = ranks_.at(process);
  const int64_t elements = whole.numel();
  if (signature().operation == Operation::reduce) {
    return whole.narrow(0, 0, std::ranges::binary_search(ranks, signature().peer) ? elements : 0);
  }
  if (signature().operation == Operation::all_reduce) {
    const int64_t index = std::distance(ranks_.begin(), ranks_.find(process));
    const int64_t unit = signature().reduce >= Reduce::int8_sum ? int8_blocks::kBytes : 1;
    const int64_t units = (elements + unit - 1) / unit;
    return whole.slice(0, units * index / std::ssize(ranks_) * unit,
                       units * (index + 1) / std::ssize(ranks_) * unit);
  }
  const int64_t length = elements / meeting_.group->size();
  std::vector<at::Tensor> parts;
  parts.reserve(ranks.size());
  for (const int rank : ranks) parts.push_back(whole.narrow(0, rank * length, length));
  return at::cat(parts);
}

// Where all of a process's members get the same, it is sent for the first only.
std::span<const int> SpanningMeeting::distinct_receivers(int process) const {
  const Operation operation = signature().operation;
  const bool differs =
      operation == Operation::gather || operation == Operation::scatter || operation == Operation::all_to_all;
  const std::span<const int> ranks = ranks_.at(process);
  return differs ? ranks : ranks.first(1);
}

Contribution SpanningMeeting::contribution_for(int peer) const {
  Contribution contribution{number_, own_signatures_, {}};
  if (!all_agree(own_signatures_)) return contribution;
  if (is_reduction(signature().operation)) {
    for (const Subtree& subtree : own_subtrees_) contribution.pieces.push_back(part_for(peer, subtree.value));
    return contribution;
  }
  for (const int receiver : distinct_receivers(peer)) {
    for (const int sender : ranks_.at(process_)) {
      contribution.pieces.push_back(piece_for(meeting_.calls[sender]->request, receiver));
    }
  }
  return contribution;
}

at::Tensor SpanningMeeting::combine(std::map<int, Contribution> contributions) {
  contributions[process_] = contribution_for(process_);
  std::vector<Signature> signatures(meeting_.group->size());
  for (const auto& [process, ranks] : ranks_) {
    for (size_t i = 0; i < ranks.size(); ++i)
      signatures[ranks[i]] = contributions.at(process).signatures.at(i);
  }
  require_agreement(signatures, *meeting_.group, placement_.nodes);
  if (is_reduction(signature().operation)) return finish_reduction(contributions);
  hand_out_pieces(contributions);
  return {};
}

at::Tensor SpanningMeeting::finish_reduction(const std::map<int, Contribution>& contributions) {
  std::vector<Subtree> parts;
  const at::Device device = own_subtrees_.front().value.device();
  for (const auto& [process, contribution] : contributions) {
    size_t index = 0;
    for (const Subtree& subtree : subtrees_of(process)) {
      parts.push_back({subtree.first, subtree.count, contribution.pieces.at(index++).to(device)});
    }
  }
  std::ranges::sort(parts, {}, &Subtree::first);
  at::Tensor finished = at::empty_like(parts.front().value);
  reduce_subtrees(parts, signature().reduce, {&finished, 1}, parallel_for_);
  if (signature().operation == Operation::all_reduce) return finished;

  const int64_t length = signature().elements / meeting_.group->size();
  int64_t start = 0;
  for (const int rank : ranks_.at(process_)) {
    std::vector<at::Tensor>& reply = meeting_.calls[rank]->reply.pieces;
    if (signature().operation == Operation::reduce_scatter) {
      reply = {finished.narrow(0, std::exchange(start, start + length), length)};
    } else if (rank == signature().peer) {
      reply = {finished};
    }
  }
  return {};
}

void SpanningMeeting::hand_out_pieces(const std::map<int, Contribution>& contributions) {
  const std::vector<int>& receivers = ranks_.at(process_);
  const size_t distinct = distinct_receivers(process_).size();
  const auto reply_of = [&](size_t index) -> Reply& { return meeting_.calls[receivers[index]]->reply; };
  for (size_t index = 0; index < distinct; ++index) {
    std::vector<at::Tensor> by_sender(meeting_.group->size());
    for (const auto& [process, senders] : ranks_) {
      for (size_t i = 0; i < senders.size(); ++i)
        by_sender[senders[i]] = contributions.at(process).pieces.at(index * senders.size() + i);
    }
    std::erase_if(by_sender, [](const at::Tensor& piece) { return !piece.defined(); });
    if (is_all_gather(signature().operation)) {
      reply_of(index).gathered = std::make_shared<Gathered>(std::move(by_sender));
    } else {
      reply_of(index).pieces = std::move(by_sender);
    }
  }
  for (size_t index = distinct; index < receivers.size(); ++index) reply_of(index) = reply_of(0);
}

bool SpanningMeeting::accept_part(int process, at::Tensor part) {
  finished_parts_[process] = std::move(part);
  if (finished_parts_.size() < ranks_.size()) return false;
  std::vector<at::Tensor> parts;
  parts.reserve(finished_parts_.size());
  for (const auto& [owner, finished] : finished_parts_)
    parts.push_back(finished.to(own_subtrees_.front().value.device()));
  const at::Tensor result = at::cat(parts);
  for (const int rank : ranks_.at(process_)) {
    PostedCall& call = *meeting_.calls[rank];
    if (call.request.in_place) {
      call.request.inputs.front().copy_(result);
    } else {
      call.reply.pieces = {result};
    }
  }
  return true;
}

}  // namespace locogym
