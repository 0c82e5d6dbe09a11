#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "harness/comm/harness_traffic.hpp"
#include "harness/comm/mpi_transport.hpp"
#include "harness/engine/node_runner.hpp"

namespace locogym {

// What all nodes, in every process, have to say after a step.
struct Muster {
  std::vector<results::NodeReport> reports;  // on the first process only
  std::vector<NotFinite> findings;
  bool interrupted = false;  // some process was asked to stop
};

// The nodes of this process, and what connects them to one another and to the other processes'.
// Its other methods are for within meet(), and every process calls the same ones.
struct Crew {
  // `cluster` is null for a single process.
  Crew(int nodes, int cores, Cluster* cluster);

  // A barrier of this process's nodes. The last to arrive runs `work` while the others stay parked.
  void meet(NodeRunner& runner, const std::function<void()>& work);

  NodeRunner& runner(int node) { return *runners[node - scheduler.share().first]; }
  [[nodiscard]] bool is_lead() const { return traffic.process() == 0; }
  [[nodiscard]] std::vector<Weights> weights() const;
  // By node, the parameters that it has named to score, or undefined.
  [[nodiscard]] std::vector<at::Tensor> named() const;
  void synchronise_devices() const;

  // As the scheduler's parallel_for, for tasks that run the model or hold a replica's worth of memory on
  // `device`. On a GPU they take turns.
  void for_each_pass(at::Device device, int64_t count, const std::function<void(int64_t)>& task);

  // It waits for the GPUs once.
  Muster muster(bool interrupted);

  Placement placement;
  Scheduler scheduler;
  Exchange exchange;
  HarnessTraffic traffic;
  std::vector<std::unique_ptr<SharedDevice>> gpus;   // in the order of their first nodes
  std::vector<std::unique_ptr<NodeRunner>> runners;  // each made by its node's thread
  std::optional<MpiTransport> transport;

 private:
  void read_from_gpus();
};

}  // namespace locogym
