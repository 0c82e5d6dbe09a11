#include "harness/engine/local_node.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "harness/engine/streams.hpp"

namespace locogym {
namespace {

bool points_to(const at::Tensor& handle, const at::Tensor& home) {
  return handle.defined() && handle.has_storage() && handle.const_data_ptr() == home.const_data_ptr() &&
         handle.sizes() == home.sizes() && handle.strides() == home.strides() &&
         handle.dtype() == home.dtype();
}

}  // namespace

LocalNode::LocalNode(Place place, Replica& replica, std::shared_ptr<Channel> channel,
                     std::shared_ptr<const Group> world)
    : place_(place),
      replica_(replica),
      channel_(std::move(channel)),
      world_(std::move(world)),
      communicator_(channel_, world_, place.rank),
      random_(private_stream(place.seed, place.rank, std::nullopt)),
      shared_random_(shared_stream(place.seed, std::nullopt)) {
  const Layout& layout = replica.layout();
  const Weights& weights = replica.weights();
  const int64_t dense = layout.elements(TensorKind::parameter);
  constexpr size_t kFlatBindings = 5;
  bindings_.reserve(kFlatBindings + 2 * layout.entries().size());
  bind(flat_parameters_, weights.parameters, "flat_parameters()");
  bind(flat_gradients_, replica.gradients(), "flat_gradients()", /*is_gradient=*/true);
  bind(dense_parameters_, weights.parameters.narrow(0, 0, dense), "dense_parameters()");
  bind(dense_gradients_, replica.gradients().narrow(0, 0, dense), "dense_gradients()", /*is_gradient=*/true);
  bind(flat_buffers_, weights.buffers, "flat_buffers()");

  // Bindings point into these.
  parameters_.reserve(layout.entries().size());
  buffers_.reserve(layout.slots(TensorKind::buffer).size() + layout.slots(TensorKind::counter).size());
  for (const TensorKind kind :
       {TensorKind::parameter, TensorKind::row_sparse, TensorKind::buffer, TensorKind::counter}) {
    for (const int slot : layout.slots(kind)) {
      const Layout::Entry& entry = layout.entries()[slot];
      const TensorSpec& spec = entry.spec;
      if (!entry.is_trained()) {
        bind(buffers_.emplace_back(Buffer{spec.name, {}}).value, weights.view(slot), spec.name);
        continue;
      }
      Parameter& parameter = parameters_.emplace_back(Parameter{spec.name,
                                                                spec.aliases,
                                                                {},
                                                                {},
                                                                spec.role,
                                                                spec.block,
                                                                entry.offset,
                                                                kind == TensorKind::row_sparse});
      bind(parameter.value, replica.leaf(slot), spec.name);
      bind(parameter.grad, replica.gradient(slot), spec.name, /*is_gradient=*/true);
    }
  }
}

void LocalNode::bind(at::Tensor& handle, at::Tensor home, std::string_view name, bool is_gradient) {
  if (home.is_view()) home = home.variable_data();  // which is smaller
  handle = home.variable_data();
  bindings_.push_back({&handle, std::move(home), name, is_gradient});
}

void LocalNode::begin_step(int64_t step) {
  step_ = step;
  random_ = private_stream(place_.seed, place_.rank, step);
  shared_random_ = shared_stream(place_.seed, step);
}

at::Tensor LocalNode::named() const {
  const auto found = state_.tensors.find(kNamedWeights);
  return found == state_.tensors.end() ? at::Tensor() : found->second;
}

void LocalNode::keep_named(const at::Tensor& weights) {
  state(kNamedWeights, replica_.weights().parameters).copy_(weights);
}

void LocalNode::log_tensor(std::string_view name, const at::Tensor& value) {
  if (value.numel() != 1)
    throw std::invalid_argument(fmt::format("log_tensor: '{}' has {} values, not one", name, value.numel()));
  unread_[news_.curves.size()] =
      value.detach().reshape({}).to(at::kDouble, /*non_blocking=*/false, /*copy=*/true);
  log(name, 0);
}

void LocalNode::list_unread(std::vector<at::Tensor*>& scalars) {
  for (auto& [place, value] : unread_) scalars.push_back(&value);
}

results::NodeReport LocalNode::take_news() {
  for (const auto& [place, value] : std::exchange(unread_, {}))
    news_.curves[place].value = value.item<double>();
  return std::exchange(news_, {});
}

at::Tensor LocalNode::touched_rows(const Parameter& table) {
  for (const int slot : replica_.layout().slots(TensorKind::row_sparse)) {
    if (replica_.layout().entries()[slot].spec.name == table.name) return replica_.touched_rows(slot).clone();
  }
  throw std::invalid_argument(fmt::format("touched_rows: '{}' is not a row-sparse table", table.name));
}

void LocalNode::adopt_rebound() {
  // All are read before any is written: one may now point at another's home.
  std::vector<std::pair<const Binding*, at::Tensor>> rebound;
  for (const Binding& binding : bindings_) {
    const at::Tensor& handle = *binding.handle;
    if (points_to(handle, binding.home)) continue;
    if (!handle.defined() && binding.is_gradient) {
      rebound.emplace_back(&binding, at::zeros_like(binding.home));
    } else if (handle.defined() && handle.sizes() == binding.home.sizes()) {
      rebound.emplace_back(&binding, handle.detach().clone());
    } else {
      throw std::invalid_argument(
          fmt::format("'{}' was rebound to a tensor that does not have its shape, [{}]", binding.name,
                      fmt::join(binding.home.sizes(), ", ")));
    }
  }
  for (const auto& [binding, values] : rebound) {
    binding->home.variable_data().copy_(values);
    *binding->handle = binding->home.variable_data();
  }
}

void LocalNode::require_room_for(std::string_view name, const at::Tensor& initial) {
  state_bytes_ += static_cast<double>(initial.numel()) * static_cast<double>(initial.element_size());
  const double needed =
      limit_.nodes * (state_bytes_ + 2.0 * static_cast<double>(replica_.gradients().nbytes()));
  if (limit_.room == nullptr || needed <= limit_.room->bytes()) return;
  throw UsageError(fmt::format("with the strategy's state '{}', {} nodes need at least {}", name,
                               limit_.nodes,
                               limit_.room->shortfall(needed, "Lower --nodes or choose a smaller model.")));
}

at::Tensor LocalNode::state(std::string_view name, const at::Tensor& initial) {
  auto found = state_.tensors.find(name);
  if (found == state_.tensors.end()) {
    require_room_for(name, initial);
    found = state_.tensors.emplace(name, initial.detach().clone(at::MemoryFormat::Contiguous)).first;
  }
  return found->second;
}

}  // namespace locogym
