#include "harness/engine/micro_batch.hpp"

#include <fmt/format.h>
#include <malloc.h>

#include "harness/comm/cluster.hpp"
#include "harness/engine/devices.hpp"
#include "harness/engine/machine.hpp"

namespace locogym {
namespace {

// Weights, gradients, two moments, and two more for the strategy.
constexpr int64_t kCopiesANode = 6;

double heap_bytes() {
  const struct mallinfo2 heap = mallinfo2();
  return static_cast<double>(heap.uordblks + heap.hblkhd);
}

// Linux kills a process that overdraws, so on a CPU one sample is measured and the rest is arithmetic.
std::function<bool(int64_t)> cpu_test(const Weights& weights, int64_t nodes, int64_t cores,
                                      const TrialPass& trial) {
  Replica replica(weights.clone());
  const double before = heap_bytes();
  double sample_bytes = 0;
  // Doubled for what the backward pass adds.
  trial(replica, 1, [&] { sample_bytes = 2 * (heap_bytes() - before); });
  const double spare =
      0.8 * static_cast<double>(memory_bytes()) -
      static_cast<double>(nodes * kCopiesANode) * static_cast<double>(weights.parameters.nbytes());
  return [=](int64_t samples) {
    return static_cast<double>(samples * std::min(nodes, cores)) * sample_bytes <= spare;
  };
}

// A GPU says when it is full. Each node's stream keeps its own cache of freed memory, so all count.
std::function<bool(int64_t)> gpu_test(const Weights& weights, at::Device device, int64_t nodes,
                                      const TrialPass& trial) {
  return [=](int64_t samples) {
    try {
      Replica replica(weights.to(device));
      const at::Tensor others =
          at::empty({nodes * kCopiesANode - 2, weights.parameters.numel()}, replica.gradients().options());
      trial(replica, samples * nodes, [] {});
      return true;
    } catch (const c10::OutOfMemoryError&) {
      return false;
    }
  };
}

}  // namespace

int64_t fit_micro_batch(const Weights& weights, const RunConfig& config, const TrialPass& trial) {
  const std::vector<at::Device> devices = find_devices(config.devices);
  const auto share = [](int64_t count, int64_t parts) { return (count + parts - 1) / parts; };
  const int64_t nodes = share(share(config.nodes, Cluster::launched_size()), std::ssize(devices));
  const auto fits = devices.front().is_cpu() ? cpu_test(weights, nodes, config.cores, trial)
                                             : gpu_test(weights, devices.front(), nodes, trial);
  for (int64_t samples = config.batch;; samples = share(samples, 2)) {
    if (fits(samples)) return samples;
    if (samples > 1) continue;
    throw UsageError(
        fmt::format("--micro-batch auto: not even one sample fits on {} with its {} nodes. Lower --nodes, "
                    "add --devices, or choose a smaller model or context.",
                    devices.front().str(), nodes));
  }
}

}  // namespace locogym
