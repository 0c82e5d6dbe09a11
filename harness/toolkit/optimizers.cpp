#include <ATen/ATen.h>

#include <cmath>

#include "harness/toolkit/gram_iteration.hpp"
#include "locogym/linalg.hpp"
#include "locogym/optimizer.hpp"

namespace locogym {
namespace {

// Makes an optimizer's entries in the node's state.
struct OptimizerState {
  Node& node;
  std::string name;
  int64_t elements;

  [[nodiscard]] at::Tensor filled(const char* entry, double value = 0) const {
    return node.state(name + "." + entry, scalar(value).expand({elements}));
  }
  // For the fused kernels, which count steps in an fp32 tensor on the device.
  [[nodiscard]] at::Tensor step_count() const { return node.state(name + ".step", scalar(0)); }
  [[nodiscard]] at::Tensor scalar(double value) const {
    return at::full({}, value, node.flat_parameters().options());
  }
};

at::TensorList if_defined(const at::Tensor& tensor) {
  return tensor.defined() ? at::TensorList(tensor) : at::TensorList();
}

class Adam final : public Optimizer {
 public:
  Adam(OptimSpec spec, const OptimizerState& state)
      : spec_(std::move(spec)),
        first_(state.filled("exp_avg")),
        second_(state.filled("exp_avg_sq")),
        largest_second_(spec_.amsgrad ? state.filled("max_exp_avg_sq") : at::Tensor()),
        steps_(state.step_count()) {}

  void step(const at::Tensor& values, const at::Tensor& gradients, double rate_factor) override {
    steps_.add_(1);
    const double lr = spec_.lr * rate_factor;
    const auto [beta1, beta2] = spec_.betas;
    if (spec_.name == "adamw") {
      at::_fused_adamw_(values, gradients, first_, second_, if_defined(largest_second_), steps_, lr, beta1,
                        beta2, spec_.weight_decay, spec_.eps, spec_.amsgrad, spec_.maximize);
    } else {
      at::_fused_adam_(values, gradients, first_, second_, if_defined(largest_second_), steps_, lr, beta1,
                       beta2, spec_.weight_decay, spec_.eps, spec_.amsgrad, spec_.maximize);
    }
  }

 private:
  OptimSpec spec_;
  at::Tensor first_, second_, largest_second_, steps_;
};

class Sgd final : public Optimizer {
 public:
  Sgd(OptimSpec spec, const OptimizerState& state)
      : spec_(std::move(spec)),
        momentum_(spec_.momentum != 0 ? state.filled("momentum_buffer") : at::Tensor()),
        steps_(state.node.counter(state.name + ".step")) {}

  void step(const at::Tensor& values, const at::Tensor& gradients, double rate_factor) override {
    const bool is_first = steps_++ == 0 && momentum_.defined();
    at::_fused_sgd_(values, gradients, if_defined(momentum_), spec_.weight_decay, spec_.momentum,
                    spec_.lr * rate_factor, spec_.dampening, spec_.nesterov, spec_.maximize, is_first);
  }

 private:
  OptimSpec spec_;
  at::Tensor momentum_;
  int64_t& steps_;
};

// RMSprop and Adagrad have no fused kernel on every device, so they run as a few whole-buffer passes.
at::Tensor with_decay(const OptimSpec& spec, const at::Tensor& values, const at::Tensor& gradients) {
  const at::Tensor descent = spec.maximize ? -gradients : gradients;
  return spec.weight_decay != 0 ? descent.add(values, spec.weight_decay) : descent;
}

class Adagrad final : public Optimizer {
 public:
  Adagrad(OptimSpec spec, const OptimizerState& state)
      : spec_(std::move(spec)),
        squares_(state.filled("sum", spec_.initial_accumulator_value)),
        steps_(state.node.counter(state.name + ".step")) {}

  void step(const at::Tensor& values, const at::Tensor& gradients, double rate_factor) override {
    const at::Tensor g = with_decay(spec_, values, gradients);
    const double lr = spec_.lr * rate_factor / (1 + static_cast<double>(steps_++) * spec_.lr_decay);
    squares_.addcmul_(g, g);
    values.addcdiv_(g, squares_.sqrt().add_(spec_.eps), -lr);
  }

 private:
  OptimSpec spec_;
  at::Tensor squares_;
  int64_t& steps_;
};

class RmsProp final : public Optimizer {
 public:
  RmsProp(OptimSpec spec, const OptimizerState& state)
      : spec_(std::move(spec)),
        square_(state.filled("square_avg")),
        mean_(spec_.centered ? state.filled("grad_avg") : at::Tensor()),
        momentum_(spec_.momentum != 0 ? state.filled("momentum_buffer") : at::Tensor()) {}

  void step(const at::Tensor& values, const at::Tensor& gradients, double rate_factor) override {
    const at::Tensor g = with_decay(spec_, values, gradients);
    square_.mul_(spec_.alpha).addcmul_(g, g, 1 - spec_.alpha);
    if (mean_.defined()) mean_.lerp_(g, 1 - spec_.alpha);
    const at::Tensor scale =
        (mean_.defined() ? square_.addcmul(mean_, mean_, -1) : square_).sqrt().add_(spec_.eps);
    if (momentum_.defined()) {
      values.add_(momentum_.mul_(spec_.momentum).addcdiv_(g, scale), -spec_.lr * rate_factor);
    } else {
      values.addcdiv_(g, scale, -spec_.lr * rate_factor);
    }
  }

 private:
  OptimSpec spec_;
  at::Tensor square_, mean_, momentum_;
};

// The Newton-Schulz iterations of muon-spectral.
constexpr std::array<std::array<double, 3>, 5> kTunedIterations{{{4.0848, -6.8946, 2.9270},
                                                                 {3.9505, -6.3029, 2.6377},
                                                                 {3.7418, -5.5913, 2.3037},
                                                                 {2.8769, -3.1427, 1.2046},
                                                                 {2.8366, -3.0525, 1.2012}}};

// Orthogonalised momentum for hidden matrices, and the auxiliary optimizer for the rest.
class Muon final : public Optimizer {
 public:
  Muon(OptimSpec spec, const OptimizerState& state, std::span<const Parameter> parameters)
      : spec_(std::move(spec)), iterates_in_(state.node.prefers_bf16() ? at::kBFloat16 : at::kFloat) {
    int64_t offset = 0;
    for (size_t first = 0, last = 0; first < parameters.size(); first = last) {
      // A part is one matrix, or a run of other parameters.
      Part part{.offset = offset};
      const bool matrix = is_hidden_matrix(parameters[first]);
      do {
        part.elements += parameters[last++].value.numel();
      } while (!matrix && last < parameters.size() && !is_hidden_matrix(parameters[last]));
      const std::string name = state.name + "." + parameters[first].name;
      if (matrix) {
        part.momentum =
            state.node.state(name + ".momentum", at::zeros_like(as_matrix(parameters[first].value)));
      } else {
        part.auxiliary = spec_.auxiliary->build(state.node, name, parameters.subspan(first, last - first));
      }
      offset += part.elements;
      parts_.push_back(std::move(part));
    }
  }

  void step(const at::Tensor& values, const at::Tensor& gradients, double rate_factor) override {
    const double lr = spec_.lr * rate_factor;
    const bool is_spectral = spec_.name == "muon-spectral";
    for (const Part& part : parts_) {
      const at::Tensor weight = values.narrow(0, part.offset, part.elements);
      const at::Tensor gradient = gradients.narrow(0, part.offset, part.elements);
      if (part.auxiliary) {
        part.auxiliary->step(weight, gradient, rate_factor);
        continue;
      }
      const at::Tensor g = gradient.view_as(part.momentum);
      part.momentum.lerp_(g, 1 - spec_.momentum);
      const at::Tensor direction =
          (spec_.nesterov ? g.lerp(part.momentum, spec_.momentum) : part.momentum).to(iterates_in_);
      const auto& iterations = is_spectral ? kTunedIterations : kMuonIterations;
      const double aspect = static_cast<double>(g.size(0)) / static_cast<double>(g.size(1));
      if (spec_.weight_decay != 0) weight.mul_(1 - lr * spec_.weight_decay);
      const double scale = -lr * std::sqrt(is_spectral ? aspect : std::max(1.0, aspect));
      if (suits_gram_iteration(direction) && weight.is_contiguous() && weight.scalar_type() == at::kFloat) {
        add_gram_iterated(weight, direction, iterations, scale);
      } else {
        weight.view_as(g).add_(newton_schulz(direction, iterations), scale);
      }
    }
  }

 private:
  struct Part {
    int64_t offset = 0;
    int64_t elements = 0;
    at::Tensor momentum{};
    std::unique_ptr<Optimizer> auxiliary{};
  };

  OptimSpec spec_;
  at::ScalarType iterates_in_;
  std::vector<Part> parts_;
};

}  // namespace

std::unique_ptr<Optimizer> OptimSpec::build(Node& node, const std::string& state_name,
                                            std::span<const Parameter> parameters) const {
  OptimizerState state{node, state_name, 0};
  for (const Parameter& parameter : parameters) state.elements += parameter.value.numel();
  if (name == "adamw" || name == "adam") return std::make_unique<Adam>(*this, state);
  if (name == "sgd") return std::make_unique<Sgd>(*this, state);
  if (name == "rmsprop") return std::make_unique<RmsProp>(*this, state);
  if (name == "adagrad") return std::make_unique<Adagrad>(*this, state);
  if (name == "muon" || name == "muon-spectral") return std::make_unique<Muon>(*this, state, parameters);
  throw UsageError("unknown optimizer '" + name + "'; make an OptimSpec from its name instead of setting it");
}

}  // namespace locogym
