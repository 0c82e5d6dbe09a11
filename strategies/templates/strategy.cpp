// my-strategy: each node trains alone, and every H steps all move by the mean of their changes, which
// travel as 16-bit floats. docs/writing-a-strategy.md explains the interface.
//
//   locogym check my-strategy.cpp
//   locogym run --strategy my-strategy.cpp:H=20,optimizer.lr=2e-3

#include <locogym/strategy.hpp>

namespace {

// Each node has its own instance, on its own thread: keep nothing in globals.
class AverageChanges final : public locogym::CommunicationModule {
 public:
  // Reading an option declares it. `locogym list my-strategy.cpp` shows them all.
  explicit AverageChanges(locogym::Options& options)
      : period_(options.positive("H", 10, "steps between exchanges")) {
    // What `locogym sweep --tune` tries. The optimizer declares a range for its own rate.
    options.search("H", locogym::SearchRange::logarithmic(2, 100));
  }

  // Once, before the first step. All nodes start from the same weights.
  void init_node(locogym::Node& node) override {
    // A copy that checkpoints save. Change it in place.
    agreed_ = node.state("agreed", node.flat_parameters());
  }

  // After each step of the local optimizer.
  void communicate(locogym::Node& node) override {
    if (!node.ends_round(period_)) return;
    const at::Tensor change = (node.flat_parameters() - agreed_).to(at::kBFloat16);
    // Every node must make the same calls in the same order. The meter charges the tensor's size.
    node.comm().all_reduce(change, locogym::Reduce::mean);
    agreed_.add_(change);
    node.flat_parameters().copy_(agreed_);
    node.log("change_norm", change.norm().item<double>());  // a curve in the report
  }

 private:
  int period_;
  at::Tensor agreed_;
};

}  // namespace

// Clipping, the local optimizer and its schedule come with it: options max_norm, optimizer and schedule.
LOCOGYM_STRATEGY("my-strategy", locogym::communicate_optimize<AverageChanges>)
