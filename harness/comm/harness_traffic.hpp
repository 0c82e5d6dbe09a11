#pragma once

#include <memory>
#include <string>
#include <vector>

#include "harness/comm/exchange.hpp"

namespace locogym {

// What a node is doing between two steps.
std::string waiting_for_the_others();

// The harness's own collectives, which are never metered. One node makes them for all the nodes of
// its process, inside Scheduler::meet, and every process makes the same ones. Tensors are flat and
// borrowed, and results may alias them.
class HarnessTraffic {
 public:
  HarnessTraffic(Exchange& exchange, Placement placement);

  // The node whose thread makes the calls that follow.
  void act_as(int node) { actor_ = node; }

  [[nodiscard]] Placement placement() const { return placement_; }
  [[nodiscard]] int processes() const { return placement_.processes; }
  [[nodiscard]] int process() const { return process_; }

  // From a tensor for each local node. A single process may leave nodes out.
  at::Tensor all_reduce(const std::vector<at::Tensor>& local, Reduce reduce);
  // Node 0's tensor.
  at::Tensor from_node0(const at::Tensor& first_local);
  // A string for each process; returns the string from each.
  std::vector<std::string> all_to_all(std::vector<std::string> outgoing);
  std::vector<std::string> all_gather(const std::string& bytes) {
    return all_to_all(std::vector<std::string>(processes(), bytes));
  }
  // Returns once all that any node sent before has arrived, and every collective that all its members
  // have issued is complete. Packets keep their order, so that takes as many rounds as a collective has.
  void drain();

 private:
  std::shared_ptr<PostedCall> post(const std::shared_ptr<const Group>& group, int rank,
                                   const Signature& signature, std::vector<at::Tensor> inputs,
                                   std::vector<int64_t> starts = {});
  at::Tensor reduce_here(const std::vector<at::Tensor>& local, Reduce reduce);
  std::vector<at::Tensor> result_of(const std::shared_ptr<PostedCall>& call);

  Exchange& exchange_;
  Placement placement_;
  std::shared_ptr<const Group> everyone_;
  std::shared_ptr<const Group> leaders_;  // each process's first node
  int process_;
  int actor_ = 0;
};

}  // namespace locogym
