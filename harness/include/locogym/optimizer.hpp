#pragma once

#include <array>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "locogym/node.hpp"
#include "locogym/options.hpp"

namespace locogym {

// Updates one flat tensor in one fused pass. Its moments live in the node's state.
class Optimizer {
 public:
  virtual ~Optimizer() = default;
  // `values` and `gradients` hold the parameters that it was built for, end to end. The rate is the
  // spec's times `rate_factor`. `gradients` is not changed.
  virtual void step(const at::Tensor& values, const at::Tensor& gradients, double rate_factor) = 0;
};

// An optimizer and its settings: adamw, adam, sgd, rmsprop or adagrad, with PyTorch's names, formulas
// and defaults, or muon or muon-spectral (docs/strategies.md).
class OptimSpec {
 public:
  // Spelled as on the command line: "sgd:lr=0.7,momentum=0.9,nesterov=true".
  explicit OptimSpec(std::string_view spec = "adamw");
  // Reads the options under `key`. One that the user sets keeps the rest of `defaults`; naming
  // another optimizer starts from that optimizer's own defaults. It declares a search range for the rate.
  OptimSpec(Options& options, std::string_view key, const OptimSpec& defaults = OptimSpec());

  static const std::vector<std::string>& names();

  // `state_name` prefixes its entries in the node's state, so it must be unique in the strategy.
  [[nodiscard]] std::unique_ptr<Optimizer> build(Node& node, const std::string& state_name,
                                                 std::span<const Parameter> parameters) const;

  std::string name;
  double lr = 1e-3;
  double weight_decay = 0;
  double eps = 1e-8;
  std::array<double, 2> betas{0.9, 0.999};
  double momentum = 0;
  double dampening = 0;
  double alpha = 0.99;
  double lr_decay = 0;
  double initial_accumulator_value = 0;
  bool nesterov = false;
  bool amsgrad = false;
  bool centered = false;
  bool maximize = false;
  std::shared_ptr<const OptimSpec> auxiliary;  // muon's optimizer for all but hidden matrices

 private:
  void reset(std::string_view optimizer);
  void read(Options& options);
};

// The `schedule` option: constant; cosine, linear or wsd, with warm-up; or a table of points.
class Schedule {
 public:
  explicit Schedule(Options& options);
  // What multiplies the rate at the node's current step.
  [[nodiscard]] double factor(const Node& node) const;

 private:
  struct Shape;

  // Prebuilt plugins hold a Schedule, so its size stays, and it needs no destructor: shapes last for good.
  const Shape* shape_ = nullptr;
  [[maybe_unused]] std::array<int64_t, 2> reserved_{};
};

// Scales `gradients` by min(1, max_norm / (norm + 1e-6)).
void clip_norm(const at::Tensor& gradients, double max_norm);

// A strategy's defaults for the options that LocalStep reads.
struct StepDefaults {
  OptimSpec optimizer{};
  std::optional<double> max_norm{};
};

// Clip, then step at the scheduled rate. It reads `optimizer`, `max_norm` and `schedule`.
class LocalStep {
 public:
  explicit LocalStep(Options& options, const StepDefaults& defaults = {});

  // Covers `parameters`, which must be a leading part of node.parameters().
  void init_node(Node& node, std::span<const Parameter> parameters);
  void init_node(Node& node) { init_node(node, node.parameters()); }
  void step(Node& node);
  [[nodiscard]] const Schedule& schedule() const { return schedule_; }

 private:
  OptimSpec spec_;
  std::optional<double> max_norm_;
  Schedule schedule_;
  std::unique_ptr<Optimizer> optimizer_;
  int64_t elements_ = 0;
};

}  // namespace locogym
