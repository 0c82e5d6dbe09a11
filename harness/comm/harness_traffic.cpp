#include "harness/comm/harness_traffic.hpp"

#include <ATen/ATen.h>

#include <algorithm>

namespace locogym {

HarnessTraffic::HarnessTraffic(Exchange& exchange, std::vector<int> first_nodes)
    : exchange_(exchange),
      everyone_(Group::world(exchange.nodes(), /*harness=*/true)),
      leaders_(Group::of(std::move(first_nodes), /*harness=*/true)),
      process_(static_cast<int>(std::ranges::find(leaders_->members, exchange.scheduler().share().first) -
                                leaders_->members.begin())) {}

Reply HarnessTraffic::run(const std::shared_ptr<const Group>& group, int first_rank,
                          const Signature& signature, const std::vector<at::Tensor>& inputs) {
  std::shared_ptr<PostedCall> call;
  int rank = first_rank;
  for (const at::Tensor& input : inputs) {
    call = std::make_shared<PostedCall>();
    call->request = {.signature = signature, .group = group, .rank = rank++, .inputs = {input}};
    exchange_.post(call);
  }
  exchange_.wait(actor_, *call);
  return std::move(call->reply);
}

at::Tensor HarnessTraffic::all_reduce(const std::vector<at::Tensor>& local, Reduce reduce) {
  const Signature signature{Operation::all_reduce, local.front().scalar_type(), local.front().numel(),
                            reduce};
  return run(everyone_, exchange_.scheduler().share().first, signature, local).pieces.front();
}

at::Tensor HarnessTraffic::from_node0(const at::Tensor& first_local) {
  const Signature signature{Operation::broadcast, first_local.scalar_type(), first_local.numel()};
  return run(leaders_, process_, signature, {first_local}).pieces.front();
}

std::vector<std::string> HarnessTraffic::all_gather(const std::string& bytes) {
  if (processes() == 1) return {bytes};
  const at::Tensor mine = at::empty({std::ssize(bytes)}, at::kByte);
  std::ranges::copy(bytes, static_cast<char*>(mine.data_ptr()));
  std::vector<std::string> all;
  for (const at::Tensor& piece : run(leaders_, process_, {Operation::all_gather_unequal}, {mine}).pieces) {
    all.emplace_back(static_cast<const char*>(piece.const_data_ptr()), piece.nbytes());
  }
  return all;
}

}  // namespace locogym
