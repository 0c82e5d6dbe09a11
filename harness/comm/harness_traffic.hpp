#pragma once

#include <memory>
#include <string>
#include <vector>

#include "harness/comm/exchange.hpp"

namespace locogym {

// The harness's own collectives, which are never metered. One node makes them for all the nodes of
// its process, inside Scheduler::meet, and every process makes the same ones. Inputs are flat tensors,
// one for each local node; they are borrowed, and results may alias them.
class HarnessTraffic {
 public:
  // `first_nodes` has each process's first node.
  HarnessTraffic(Exchange& exchange, std::vector<int> first_nodes);

  // The node whose thread makes the calls that follow.
  void act_as(int node) { actor_ = node; }

  [[nodiscard]] int processes() const { return leaders_->size(); }
  [[nodiscard]] int process() const { return process_; }

  at::Tensor all_reduce(const std::vector<at::Tensor>& local, Reduce reduce);
  // Node 0's tensor.
  at::Tensor from_node0(const at::Tensor& first_local);
  // One string from each process, in order.
  std::vector<std::string> all_gather(const std::string& bytes);

 private:
  Reply run(const std::shared_ptr<const Group>& group, int first_rank, const Signature& signature,
            const std::vector<at::Tensor>& inputs);

  Exchange& exchange_;
  std::shared_ptr<const Group> everyone_;
  std::shared_ptr<const Group> leaders_;
  int process_;
  int actor_ = 0;
};

}  // namespace locogym
