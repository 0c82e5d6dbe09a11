#include "harness/engine/arena.hpp"

#include <cmath>

namespace locogym {
namespace {

// Each row is aligned as a tensor of its own would be, which vectorised kernels ask for.
at::Tensor zeroed_rows(const at::Tensor& like, at::Device device, int64_t rows) {
  constexpr int64_t kAlignment = 128;
  const int64_t stride = (like.numel() + kAlignment - 1) / kAlignment * kAlignment;
  return at::zeros({rows, stride}, like.options().device(device)).narrow(1, 0, like.numel());
}

at::Tensor rows_of(const at::Tensor& flat, at::Device device, int64_t rows) {
  return zeroed_rows(flat, device, rows).copy_(flat.to(device));
}

at::Tensor finite_rows(const at::Tensor& rows) {
  if (rows.numel() == 0) return at::ones({rows.size(0)}, rows.options().dtype(at::kBool));
  // The largest magnitude is NaN if any is, and needs no temporary.
  return at::linalg_vector_norm(rows, INFINITY, 1) < INFINITY;
}

template <class Choose>
Replica replica_of(const Weights& all, const at::Tensor& gradients, Choose choose) {
  // variable_data() keeps one node's writes from changing the version of another's tensors.
  const auto part = [&](const at::Tensor& rows) { return choose(rows).variable_data(); };
  return {{all.layout, part(all.parameters), part(all.buffers), part(all.counters), all.frozen},
          part(gradients)};
}

}  // namespace

Arena::Arena(const Weights& start, at::Device device, int64_t rows)
    : weights_{start.layout, rows_of(start.parameters, device, rows), rows_of(start.buffers, device, rows),
               rows_of(start.counters, device, rows), start.frozen.to(device)},
      gradients_(zeroed_rows(start.parameters, device, rows)) {}

Replica Arena::replica(int64_t row) const {
  return replica_of(weights_, gradients_, [&](const at::Tensor& rows) { return rows[row]; });
}

Replica Arena::stack(int64_t first, int64_t count) const {
  return replica_of(weights_, gradients_,
                    [&](const at::Tensor& rows) { return rows.narrow(0, first, count); });
}

at::Tensor Arena::gradients_are_finite(int64_t first, int64_t count) const {
  return finite_rows(gradients_.narrow(0, first, count));
}

at::Tensor Arena::parameters_are_finite() const { return finite_rows(weights_.parameters); }

}  // namespace locogym
