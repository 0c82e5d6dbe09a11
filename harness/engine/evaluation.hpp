#pragma once

// Measures the replicas of all nodes without changing them. Every process calls each function, inside
// Scheduler::meet, with its own nodes' weights in order.

#include <string>
#include <vector>

#include "harness/engine/crew.hpp"
#include "harness/engine/workload.hpp"
#include "results/store/records.hpp"

namespace locogym {

struct Merged {
  Weights mean;  // a tensor that is the same on all nodes is kept as it is; counters are node 0's
  Weights node0;
  int64_t differing_bytes = 0;  // the size of the tensors that differ between replicas
};

Merged merge_replicas(HarnessTraffic& traffic, const std::vector<Weights>& local);

// Parameters that the strategy has named to score. Each may be undefined.
struct Named {
  std::vector<at::Tensor> by_node{};  // in place of that node's; it may be empty
  at::Tensor by_server{};             // in place of the mean's, and so they need no merge
};

// `nodes` counts the replicas in all processes.
results::Evaluation evaluate(Crew& crew, const Workload& workload, const std::vector<Weights>& local,
                             int nodes, const Named& named);
// What evaluate() scores, on the CPU.
Weights scored_model(HarnessTraffic& traffic, const std::vector<Weights>& local, const Named& named);

// The SHA-256 of the nodes' own SHA-256 hex digests, each over parameters, buffers and counters.
std::string weights_hash(HarnessTraffic& traffic, Scheduler& scheduler, const std::vector<Weights>& local);

}  // namespace locogym
