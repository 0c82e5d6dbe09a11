#include "harness/engine/memory_fit.hpp"

#include <c10/core/CPUAllocator.h>
#include <c10/core/CachingDeviceAllocator.h>
#include <fmt/format.h>
#include <malloc.h>

#include "harness/base/text.hpp"
#include "harness/comm/cluster.hpp"
#include "harness/engine/arena.hpp"
#include "harness/engine/devices.hpp"
#include "harness/engine/memory_room.hpp"

namespace locogym {
namespace {

// Weights, gradients and two moments. `auto` leaves room for two more, for the strategy.
constexpr int64_t kLeastCopies = 4;
constexpr int64_t kAmpleCopies = 6;

int64_t largest_share(int64_t count, int64_t parts) { return (count + parts - 1) / parts; }

int64_t nodes_here(const RunConfig& config) { return largest_share(config.nodes, Cluster::launched_size()); }

// A table may need only its weights and gradients.
double replica_bytes(const Layout& layout, int64_t nodes, int64_t copies) {
  return sizeof(float) * static_cast<double>(nodes) *
         static_cast<double>(copies * layout.elements(TensorKind::parameter) +
                             2 * layout.elements(TensorKind::row_sparse));
}

// Stands before the CPU's allocator, and notes the size of the heap at each allocation of a tensor.
class HeapGauge final : public c10::Allocator {
 public:
  // How far the heap grows while `work` runs. No other thread may be making tensors.
  static double peak_of(const std::function<void()>& work) {
    static auto& gauge = *new HeapGauge();  // tensors keep a pointer to it
    const double before = gauge.peak_ = heap_bytes();
    const std::shared_ptr<void> restore(nullptr, [](void*) { c10::SetCPUAllocator(gauge.inner_); });
    c10::SetCPUAllocator(&gauge);
    work();
    return gauge.peak_ - before;
  }

  c10::DataPtr allocate(size_t bytes) override {
    c10::DataPtr memory = inner_->allocate(bytes);
    peak_ = std::max(peak_.load(), heap_bytes());
    return memory;
  }
  [[nodiscard]] c10::DeleterFnPtr raw_deleter() const override { return inner_->raw_deleter(); }
  void copy_data(void* to, const void* from, size_t bytes) const override {
    default_copy_data(to, from, bytes);
  }

 private:
  static double heap_bytes() {
    const struct mallinfo2 heap = mallinfo2();
    return static_cast<double>(heap.uordblks + heap.hblkhd);
  }

  c10::Allocator* inner_ = c10::GetCPUAllocator();
  std::atomic<double> peak_ = 0;
};

// The bytes that all cores' passes hold at once. It measures only as much as the question needs.
class PassMemory {
 public:
  PassMemory(const Workload& workload, const RunConfig& config, const TrialPass& trial)
      : workload_(workload),
        trial_(trial),
        passes_(static_cast<double>(std::min<int64_t>(nodes_here(config), config.cores))) {}

  // An estimate for that micro-batch, which is rough as long as it is at most `room`.
  double estimate(int64_t samples, double room) {
    const auto count = static_cast<double>(samples);
    // A pass holds fewer bytes than it does operations.
    if (const double bound = passes_ * count * workload_.flops_a_sample(); bound > 0 && bound <= room)
      return bound;
    const int64_t few = std::min<int64_t>(samples, 2);  // BatchNorm may refuse one
    if (first_pass_ < 0) first_pass_ = measure(few);
    const double rough = passes_ * first_pass_ * count / static_cast<double>(few);
    if (rough <= room || samples == few) return rough;
    // The first pass also made what later ones reuse.
    if (each_sample_ < 0)
      each_sample_ = std::max(0.0, (measure(2 * few) - measure(few)) / static_cast<double>(few));
    return passes_ * (first_pass_ + each_sample_ * (count - static_cast<double>(few)));
  }

 private:
  double measure(int64_t samples) {
    if (!replica_) replica_.emplace(workload_.initial_weights());
    return HeapGauge::peak_of([&] { trial_(*replica_, samples); });
  }

  const Workload& workload_;
  const TrialPass& trial_;
  double passes_;
  std::optional<Replica> replica_;
  double first_pass_ = -1;
  double each_sample_ = -1;
};

int64_t halve_until(const RunConfig& config, at::Device device, const std::function<bool(int64_t)>& fits) {
  for (int64_t samples = config.batch;; samples = largest_share(samples, 2)) {
    if (fits(samples)) return samples;
    if (samples > 1) continue;
    throw UsageError(
        fmt::format("--micro-batch auto: not even one sample fits on {} beside its nodes. Lower --nodes, "
                    "add --devices, or choose a smaller model or context.",
                    device.str()));
  }
}

int64_t fit_on_cpu(const Workload& workload, const RunConfig& config, const TrialPass& trial) {
  require_room_for_replicas(workload.layout(), config);
  const MemoryRoom machine(nodes_here(config));
  const double memory = machine.bytes();
  PassMemory passes(workload, config, trial);
  if (config.fits_micro_batch) {
    const double room = 0.8 * memory - replica_bytes(workload.layout(), nodes_here(config), kAmpleCopies);
    return halve_until(config, at::kCPU,
                       [&](int64_t samples) { return passes.estimate(samples, room) <= room; });
  }
  const double replicas = replica_bytes(workload.layout(), nodes_here(config), kLeastCopies);
  const double needed = replicas + passes.estimate(config.micro_batch, memory - replicas);
  if (needed <= memory) return config.micro_batch;
  throw UsageError(fmt::format("passes of {} samples need about {}", config.micro_batch,
                               machine.shortfall(needed, "Lower --micro-batch, or set it to auto.")));
}

// Null for a device that a library adds without one. Its passes are then sized only by whether they fail.
c10::DeviceAllocator* gauged_allocator(at::Device device) {
  return dynamic_cast<c10::DeviceAllocator*>(c10::GetAllocator(device.type()));
}

// What this process may use of a GPU that has nodes of that many ranks.
double usable_bytes(at::Device device, int64_t ranks) {
  c10::DeviceAllocator* allocator = gauged_allocator(device);
  if (allocator == nullptr) return static_cast<double>(INT64_MAX);
  allocator->emptyCache();
  const auto [free, total] = allocator->getMemoryInfo(device.index());
  return static_cast<double>(std::min(free, total / static_cast<size_t>(ranks)));
}

// What is left of a GPU for the passes, beside that many nodes.
double room_for_passes(const Layout& layout, at::Device device, int64_t nodes, int64_t ranks) {
  // A strategy's temporaries are made on its own stream, which cannot reuse what a pass has freed.
  constexpr int64_t kCopies = kAmpleCopies + 2;
  // cuBLAS's, for each thread that multiplies matrices. Most strategies do not, so it is counted up to a
  // point.
  constexpr double kWorkspace = 32 << 20;
  const double usable = usable_bytes(device, ranks);
  const double workspaces =
      device.is_cuda() ? std::min(kWorkspace * static_cast<double>(nodes + 2), usable / 4) : 0;
  const double frozen = sizeof(float) * static_cast<double>(layout.elements(TensorKind::frozen));
  return 0.9 * usable - replica_bytes(layout, nodes, kCopies) - frozen - workspaces;
}

// A node's share of the memory of a pass on a GPU; infinite if it does not fit. With `stacked` rows the pass
// is a stack's, and with 0 one replica's.
double pass_bytes(const Weights& start, at::Device device, int64_t stacked, int64_t samples,
                  const TrialPass& trial) {
  const c10::DeviceGuard on_device(device);
  c10::DeviceAllocator* allocator = gauged_allocator(device);
  try {
    const Arena arena(start, device, std::max<int64_t>(stacked, 1));
    Replica replica = stacked > 0 ? arena.stack(0, stacked) : arena.replica(0);
    if (allocator != nullptr) allocator->resetPeakStats(device.index());
    trial(replica, samples);
    if (allocator == nullptr) return 0;
    // What it still holds, such as cuBLAS's workspace, later passes reuse.
    const auto held = allocator->getDeviceStats(device.index()).allocated_bytes[0];
    return static_cast<double>(held.peak - held.current) / static_cast<double>(replica.nodes());
  } catch (const c10::OutOfMemoryError&) {
    return INFINITY;
  }
}

// From small to large, so that no trial takes much more than its room from a rank beside it.
int64_t fit_on_gpus(const Workload& workload, const RunConfig& config, const std::vector<at::Device>& devices,
                    const TrialPass& trial) {
  const int64_t nodes = largest_share(nodes_here(config), std::ssize(devices));
  const int64_t ranks = ranks_a_gpu(config);
  double room = INFINITY;
  for (const at::Device device : devices) {
    if (!device.is_cpu()) room = std::min(room, room_for_passes(workload.layout(), device, nodes, ranks));
  }
  const at::Device first_gpu = *std::ranges::find_if_not(devices, &at::Device::is_cpu);
  const Weights start = workload.initial_weights();
  const auto fits = [&](int64_t samples) { return pass_bytes(start, first_gpu, 0, samples, trial) <= room; };
  std::vector<int64_t> sizes;  // without 1, which BatchNorm may refuse
  for (int64_t samples = config.batch; samples > 1; samples = largest_share(samples, 2))
    sizes.push_back(samples);
  int64_t most = 1;
  for (; !sizes.empty() && fits(sizes.back()); sizes.pop_back()) most = sizes.back();
  return halve_until(config, first_gpu,
                     [&](int64_t samples) { return samples <= most && (most > 1 || fits(1)); });
}

}  // namespace

void require_room_for_replicas(const Layout& layout, const RunConfig& config) {
  const double needed = replica_bytes(layout, nodes_here(config), kLeastCopies);
  const MemoryRoom machine(nodes_here(config));
  if (needed <= machine.bytes()) return;
  throw UsageError(fmt::format("{} nodes of {} parameters need about {}", nodes_here(config),
                               layout.trained_elements(),
                               machine.shortfall(needed, "Lower --nodes or choose a smaller model.")));
}

void require_room_on_device(const Layout& layout, at::Device device, int64_t nodes) {
  const double needed = replica_bytes(layout, nodes, 2);  // weights and gradients; an optimizer may need none
  const double usable = usable_bytes(device, 1);
  if (needed <= usable) return;
  throw UsageError(fmt::format(
      "{} nodes of {} parameters need at least {}, and {} has {} for them. Lower --nodes, add "
      "--devices, or choose a smaller model.",
      nodes, layout.trained_elements(), format_bytes(needed), device.str(), format_bytes(usable)));
}

// Nodes are dealt in turn, so ranks with few nodes each keep to devices of their own.
int64_t ranks_a_gpu(const RunConfig& config) {
  const int64_t ranks = config.ranks_on_these_gpus;
  return std::min(ranks, largest_share(ranks * nodes_here(config), std::ssize(find_devices(config.devices))));
}

int64_t fit_stack(const Weights& start, at::Device device, int64_t nodes, int64_t ranks, int64_t samples,
                  const TrialPass& trial) {
  // Half, since a larger stack would gain little, and a strategy may need more than its estimate.
  const double room = room_for_passes(*start.layout, device, nodes, ranks) / 2;
  if (nodes == 1 || room <= 0) return 1;
  const double fitting = room / pass_bytes(start, device, 2, samples, trial);
  const auto most = static_cast<int64_t>(std::clamp(fitting, 1.0, static_cast<double>(nodes)));
  return largest_share(nodes, largest_share(nodes, most));  // stacks of one size reuse each other's memory
}

int64_t fit_micro_batch(const Workload& workload, const RunConfig& config, const TrialPass& trial) {
  const std::vector<at::Device> devices = find_devices(config.devices);
  int64_t samples = config.fits_micro_batch ? config.batch : config.micro_batch;
  if (config.fits_micro_batch && !std::ranges::all_of(devices, &at::Device::is_cpu))
    samples = fit_on_gpus(workload, config, devices, trial);
  if (devices.front().is_cpu()) samples = std::min(samples, fit_on_cpu(workload, config, trial));
  return samples;
}

}  // namespace locogym
