#include <ATen/ATen.h>

#include "locogym/linalg.hpp"
#include "locogym/optimizer.hpp"

namespace locogym {

void clip_norm(const at::Tensor& gradients, double max_norm) {
  // It stays a tensor so that a GPU need not wait for the host.
  const at::Tensor factor = (max_norm / (euclidean_norm(gradients) + 1e-6)).clamp_max(1.0);
  if (!factor.is_cpu() || factor.item<double>() != 1.0) gradients.mul_(factor.to(gradients.scalar_type()));
}

LocalStep::LocalStep(Options& options, const StepDefaults& defaults)
    : spec_(options, "optimizer", defaults.optimizer),
      max_norm_(options.optional_number("max_norm", defaults.max_norm, Range::above(0),
                                        "clip the gradient to this norm")),
      schedule_(options) {
  // Between rounds, far less momentum than usual can be best.
  if (spec_.name.starts_with("adam")) {
    options.search("optimizer.betas",
                   SearchRange::among({"[0,0.99]", "[0.3,0.99]", "[0.5,0.99]", "[0.7,0.99]", "[0.85,0.99]",
                                       "[0.93,0.99]", "[0.98,0.99]"}));
  } else if (spec_.name.starts_with("muon")) {
    options.search("optimizer.momentum", SearchRange::linear(0, 0.99));
  }
  options.search("max_norm", SearchRange::among({"null", "1"}));
}

void LocalStep::init_node(Node& node, std::span<const Parameter> parameters) {
  optimizer_ = spec_.build(node, "optimizer", parameters);
  elements_ = 0;
  for (const Parameter& parameter : parameters) elements_ += parameter.value.numel();
}

void LocalStep::step(Node& node) {
  if (!optimizer_) throw std::logic_error("call LocalStep::init_node before its first step");
  node.adopt_rebound();
  const at::Tensor gradients = node.flat_gradients().narrow(0, 0, elements_);
  if (max_norm_) clip_norm(gradients, *max_norm_);
  const double factor = schedule_.factor(node);
  optimizer_->step(node.flat_parameters().narrow(0, 0, elements_), gradients, factor);
  node.report_learning_rate(spec_.lr * factor);
}

}  // namespace locogym
