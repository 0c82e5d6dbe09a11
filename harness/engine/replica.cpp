#include "harness/engine/replica.hpp"

#include "harness/engine/streams.hpp"
#include "locogym/cpu.hpp"

namespace locogym {
namespace {

at::Tensor part_of(const at::Tensor& flat, const Layout::Entry& entry) {
  std::vector<int64_t> shape = entry.spec.shape;
  if (flat.dim() == 2) shape.insert(shape.begin(), flat.size(0));
  return flat.narrow(-1, entry.offset, entry.elements).view(shape);
}

at::Tensor all_finite(const at::Tensor& contiguous) {
  return at::scalar_tensor(cpu::all_finite(contiguous.const_data_ptr<float>(), contiguous.numel()),
                           at::kBool);
}

}  // namespace

Weights Weights::initial(std::shared_ptr<const Layout> layout, int64_t seed) {
  Weights weights{.layout = nullptr,
                  .parameters = at::zeros({layout->trained_elements()}),
                  .buffers = at::zeros({layout->elements(TensorKind::buffer)}),
                  .counters = at::zeros({layout->elements(TensorKind::counter)}, at::kLong),
                  .frozen = at::zeros({layout->elements(TensorKind::frozen)})};
  weights.layout = std::move(layout);
  for (int slot = 0; slot < std::ssize(weights.layout->entries()); ++slot) {
    const TensorSpec& spec = weights.layout->entries()[slot].spec;
    Random random = random_stream(seed, Stream::weights, slot);
    if (spec.initialise) spec.initialise(weights.view(slot), random);
  }
  return weights;
}

at::Tensor Weights::view(int slot) const {
  const Layout::Entry& entry = layout->entries().at(slot);
  if (entry.is_trained()) return part_of(parameters, entry);
  if (entry.spec.kind == TensorKind::frozen) return part_of(frozen, entry);
  return part_of(entry.spec.kind == TensorKind::buffer ? buffers : counters, entry);
}

Weights Weights::to(at::Device device) const {
  return {layout, parameters.to(device), buffers.to(device), counters.to(device), frozen.to(device)};
}

Weights Weights::clone() const {
  return {layout, parameters.clone(), buffers.clone(), counters.clone(), frozen};
}

Replica::Replica(Weights weights, at::Tensor gradients)
    : weights_(std::move(weights)),
      gradients_(std::move(gradients)),
      dense_elements_(layout().elements(TensorKind::parameter)) {
  for (int slot = 0; slot < std::ssize(layout().entries()); ++slot) {
    const Layout::Entry& entry = layout().entries()[slot];
    // variable_data() is a view with a version counter of its own. Were it shared, updating one buffer
    // in the forward pass would make autograd refuse every other that it had saved.
    leaves_.push_back(weights_.view(slot).variable_data());
    gradient_views_.push_back(entry.is_trained() ? part_of(gradients_, entry).variable_data() : at::Tensor());
    if (entry.spec.kind == TensorKind::parameter) {
      leaves_.back().requires_grad_().mutable_grad() = gradient_views_.back();
    }
  }
}

c10::List<std::optional<at::Tensor>> Replica::index_of_rows(const at::Tensor& rows) const {
  if (!is_stack()) return {rows};
  const at::Tensor owners = at::arange(nodes(), rows.options()).unsqueeze(1);
  return {owners.expand({-1, rows.numel() / nodes()}).flatten(), rows};
}

at::Tensor Replica::table_rows(int slot, const at::Tensor& rows) const {
  return is_stack() ? leaves_[slot].index(index_of_rows(rows)) : leaves_[slot].index_select(0, rows);
}

void Replica::add_row_gradients(int slot, const at::Tensor& rows, const at::Tensor& values) {
  // Unlike index_add_, this sums repeated rows in a fixed order on a GPU too.
  gradient_views_[slot].index_put_(index_of_rows(rows), values, /*accumulate=*/true);
  const at::Tensor more = is_stack() ? rows.reshape({nodes(), -1}) : rows;
  const at::Tensor all = touched_.contains(slot) ? at::cat({touched_[slot], more}, -1) : more;
  touched_[slot] = all.is_cpu() ? std::get<0>(at::_unique(all)) : all;
}

at::Tensor Replica::touched_rows(int slot) const {
  const auto found = touched_.find(slot);
  if (found == touched_.end()) return at::empty({0}, gradients_.options().dtype(at::kLong));
  return found->second.is_cpu() ? found->second : std::get<0>(at::_unique(found->second));
}

void Replica::zero_touched_gradients() const {
  gradients_.narrow(0, 0, dense_elements_).zero_();
  for (const auto& [slot, rows] : touched_) gradient_views_[slot].index_fill_(0, rows, 0);
}

at::Tensor Replica::is_finite(const at::Tensor& flat) const {
  at::Tensor finite = all_finite(flat.narrow(0, 0, dense_elements_));
  for (const auto& [slot, rows] : touched_) {
    finite = finite.logical_and(all_finite(part_of(flat, layout().entries()[slot]).index_select(0, rows)));
  }
  return finite;
}

}  // namespace locogym
