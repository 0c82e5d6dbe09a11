#include "locogym/model.hpp"

namespace locogym {

at::Tensor Model::backward(Pass& pass, double scale) const {
  const at::Tensor loss = forward(pass).loss;
  const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::autocast_dispatch_keyset);
  if (loss.requires_grad()) (loss * scale).backward();
  return loss.detach();
}

at::Tensor dropout(const at::Tensor& x, double share, Random& random) {
  if (share == 0) return x;
  if (x.is_cpu()) return x * random.uniform(x.sizes()).ge_(share).div_(1 - share).to(x.options());
  // Masks this large are drawn where they are used, by the device's own kernel.
  at::Generator generator = at::globalContext().defaultGenerator(x.device()).clone();
  generator.set_current_seed(random.bits());
  return x * at::empty_like(x).bernoulli_(1 - share, generator).div_(1 - share);
}

Slot Model::declare(TensorSpec spec) {
  tensors_.push_back(std::move(spec));
  return {static_cast<int>(tensors_.size()) - 1};
}

}  // namespace locogym
