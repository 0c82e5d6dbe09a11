#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "harness/base/json.hpp"
#include "harness/comm/cluster.hpp"

namespace locogym {

// This process's part in a run: alone, or as one rank of an MPI job. MPI starts only in the latter.
// The first rank leads: it alone records, prints and sets the exit status.
class Job {
 public:
  Job();

  [[nodiscard]] int rank() const { return cluster_ ? cluster_->rank() : 0; }
  [[nodiscard]] bool is_lead() const { return rank() == 0; }
  Cluster* cluster() { return cluster_.get(); }

  // Runs `prepare` on every rank, and returns what it gave on each. If it throws anywhere, the job
  // ends: the lead throws that error, naming the rank, and the others exit.
  std::vector<Json> together(const std::function<Json()>& prepare);
  // The same, and it is an error too if the ranks' results differ.
  void agree(const std::function<Json()>& prepare);

  // Ends this rank's part, and returns its exit status. After a disorderly run it ends all ranks instead.
  int end(int status, bool disorderly);

 private:
  [[noreturn]] void refuse(const std::string& message);

  std::unique_ptr<Cluster> cluster_;
};

}  // namespace locogym
