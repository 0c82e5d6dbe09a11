#include "harness/comm/harness_traffic.hpp"

#include <ATen/ATen.h>

#include <algorithm>

namespace locogym {

std::string waiting_for_the_others() { return "done with the step, waiting for the others"; }

HarnessTraffic::HarnessTraffic(Exchange& exchange, Placement placement)
    : exchange_(exchange),
      placement_(placement),
      everyone_(Group::world(exchange.nodes(), /*harness=*/true)),
      process_(placement.process_of(exchange.scheduler().share().first)) {
  std::vector<int> first_nodes;
  first_nodes.reserve(placement.processes);
  for (int process = 0; process < placement.processes; ++process)
    first_nodes.push_back(placement.first_node(process));
  leaders_ = Group::of(std::move(first_nodes), /*harness=*/true);
}

std::shared_ptr<PostedCall> HarnessTraffic::post(const std::shared_ptr<const Group>& group, int rank,
                                                 const Signature& signature, std::vector<at::Tensor> inputs,
                                                 std::vector<int64_t> starts) {
  auto call = std::make_shared<PostedCall>();
  call->request = {.signature = signature,
                   .group = group,
                   .rank = rank,
                   .inputs = std::move(inputs),
                   .starts = std::move(starts)};
  exchange_.post(call);
  return call;
}

std::vector<at::Tensor> HarnessTraffic::result_of(const std::shared_ptr<PostedCall>& call) {
  exchange_.scheduler().wait(actor_, call->completed, waiting_for_the_others);
  return std::move(call->reply.pieces);
}

at::Tensor HarnessTraffic::reduce_here(const std::vector<at::Tensor>& local, Reduce reduce) {
  std::vector<Subtree> leaves;
  leaves.reserve(local.size());
  for (const at::Tensor& input : local) leaves.push_back({static_cast<int>(leaves.size()), 1, input});
  at::Tensor result = at::empty_like(local.front());
  reduce_subtrees(leaves, reduce, {&result, 1},
                  std::bind_front(&Scheduler::parallel_for, &exchange_.scheduler()));
  return result;
}

at::Tensor HarnessTraffic::all_reduce(const std::vector<at::Tensor>& local, Reduce reduce) {
  if (processes() == 1) return reduce_here(local, reduce);
  const Signature signature{Operation::all_reduce, local.front().scalar_type(), local.front().numel(),
                            reduce};
  std::shared_ptr<PostedCall> last;
  int node = exchange_.scheduler().share().first;
  for (const at::Tensor& input : local) last = post(everyone_, node++, signature, {input});
  return result_of(last).front();
}

at::Tensor HarnessTraffic::from_node0(const at::Tensor& first_local) {
  if (processes() == 1) return first_local;
  const Signature signature{Operation::broadcast, first_local.scalar_type(), first_local.numel()};
  return result_of(post(leaders_, process_, signature, {first_local})).front();
}

std::vector<std::string> HarnessTraffic::all_to_all(std::vector<std::string> outgoing) {
  if (processes() == 1) return outgoing;
  std::vector<int64_t> starts{0};
  for (const std::string& bytes : outgoing) starts.push_back(starts.back() + std::ssize(bytes));
  const at::Tensor joined = at::empty({starts.back()}, at::kByte);
  auto* next = static_cast<char*>(joined.data_ptr());
  for (std::string& bytes : outgoing) next = std::ranges::copy(std::exchange(bytes, {}), next).out;
  std::vector<std::string> incoming;
  for (const at::Tensor& piece :
       result_of(post(leaders_, process_, {Operation::all_to_all}, {joined}, std::move(starts)))) {
    incoming.emplace_back(static_cast<const char*>(piece.const_data_ptr()), piece.nbytes());
  }
  return incoming;
}

void HarnessTraffic::drain() {
  all_gather("");
  all_gather("");
}

}  // namespace locogym
