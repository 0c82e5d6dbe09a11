#pragma once

// Where the passes of a PyTorch file run. The other half is python/locogym/host/workload/worker.py.

#include <memory>
#include <string>

#include "harness/engine/replica.hpp"
#include "harness/host/guest.hpp"
#include "harness/host/lent_data.hpp"

namespace locogym {

// A file that has been surveyed.
struct ModelFile {
  Message load;  // the request that runs it, with its source and the survey's plan
  std::string label;
  Code code;
  std::shared_ptr<const Layout> layout;
  std::shared_ptr<LentData> lent;
};

// Thread-safe. What the file raises is thrown.
class ModelHost {
 public:
  virtual ~ModelHost() = default;

  // Of its first run of the file: {training, validation, data_hash, state_hash, difference, shards}.
  virtual Message loaded() = 0;
  // A request that needs no weights.
  virtual Message ask(const Message& request) = 0;
  // Adds to the replica's gradients, and updates its buffers. The reply may have {nanoseconds} of CPU time
  // that this thread's clock does not see.
  virtual Message train(Replica& replica, const Message& request) = 0;
  // Leaves the weights as they are, whatever the model does.
  virtual Message validate(const Weights& weights, const Message& request) = 0;
};

// On the CPU, in up to `most` child processes, which start when they are first needed.
std::unique_ptr<ModelHost> model_in_workers(ModelFile file, int most);

// In this process's interpreter, on the replicas' own tensors, which must be on `device`. It runs the file at
// once, so call it while no node computes. A full device throws c10::OutOfMemoryError.
std::unique_ptr<ModelHost> model_on_device(ModelFile file, at::Device device);

}  // namespace locogym
