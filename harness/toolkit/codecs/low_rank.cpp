#include "locogym/codecs/low_rank.hpp"

#include <ATen/ATen.h>

#include <map>

#include "harness/toolkit/codecs/gram_schmidt.hpp"
#include "harness/toolkit/float_kernels.hpp"
#include "locogym/fast_path.hpp"
#include "locogym/linalg.hpp"

namespace locogym {
namespace {

constexpr double kDependentBelow = 1e-5;

// rows: [..., count, length]. QR would give a dependent row some direction, which later rows would then lose.
// So each row gains a coordinate of its own, to take that direction: a first QR finds the dependent rows, and
// for the second those have nothing else.
at::Tensor orthonormalise_plainly(const at::Tensor& rows) {
  if (rows.numel() == 0) return rows.ne(0).any(-1);
  const int64_t length = rows.size(-1);
  std::vector<int64_t> shape = rows.sizes().vec();
  shape.back() += rows.size(-2);
  const at::Tensor extended = at::zeros(shape, rows.options().dtype(at::kDouble));
  const at::Tensor given = extended.narrow(-1, 0, length).copy_(rows);
  given.div_(at::linalg_vector_norm(given, 2, -1, /*keepdim=*/true).clamp_min_(1e-300));
  const at::Tensor own = extended.diagonal(length, -2, -1).fill_(1e-10);
  at::Tensor independent = std::get<0>(at::geqrf(extended.mT())).diagonal(0, -2, -1).abs() > kDependentBelow;

  given.mul_(independent.unsqueeze(-1));
  own.copy_(independent.logical_not());
  const auto [q, r] = at::linalg_qr(extended.mT());
  rows.copy_(q.mT().narrow(-1, 0, length).mul_((r.diagonal(0, -2, -1).sign() * independent).unsqueeze(-1)));
  return independent;
}

void average_together(const Communicator& comm, const Wire& wire, const std::vector<at::Tensor>& tensors) {
  if (tensors.empty()) return;
  std::vector<at::Tensor> flat;
  flat.reserve(tensors.size());
  for (const at::Tensor& tensor : tensors) flat.push_back(tensor.view({-1}));
  const at::Tensor joined = at::cat(flat);
  wire.average(comm, joined);
  std::vector<int64_t> sizes;
  sizes.reserve(flat.size());
  for (const at::Tensor& part : flat) sizes.push_back(part.numel());
  at::_foreach_copy_(flat, joined.split_with_sizes(sizes));
}

void find_left(LowRank& entry) { entry.pt = product(entry.qt, entry.matrix.t()); }

void find_right(LowRank& entry) { entry.qt = product(entry.pt, entry.matrix); }

// On the plain path, factors of one shape go together.
void orthonormalise_left(std::span<LowRank> entries) {
  std::map<std::vector<int64_t>, std::vector<LowRank*>> by_shape;
  for (LowRank& entry : entries) {
    if (takes_fast_path(entry.pt)) {
      entry.independent = orthonormalise_rows(entry.pt);
    } else {
      by_shape[entry.pt.sizes().vec()].push_back(&entry);
    }
  }
  for (const auto& [shape, alike] : by_shape) {
    std::vector<at::Tensor> factors;
    for (const LowRank* entry : alike) factors.push_back(entry->pt);
    const at::Tensor stacked = at::stack(factors);
    const at::Tensor independent = orthonormalise_plainly(stacked);
    for (int64_t i = 0; i < std::ssize(alike); ++i) {
      alike[i]->pt = stacked[i];
      alike[i]->independent = independent[i];
    }
  }
}

}  // namespace

at::Tensor orthonormalise_rows(const at::Tensor& rows) {
  TORCH_CHECK(rows.dim() == 2, "orthonormalise_rows takes a matrix, not ", rows.sizes());
  return suits_float_kernels(rows) ? gram_schmidt(rows, kDependentBelow) : orthonormalise_plainly(rows);
}

void power_iteration(const Communicator& comm, std::span<LowRank> entries,
                     const std::vector<at::Tensor>& whole) {
  power_iteration(comm, entries, whole, Wire());
}

void power_iteration(const Communicator& comm, std::span<LowRank> entries,
                     const std::vector<at::Tensor>& whole, const Wire& wire) {
  std::vector<at::Tensor> sent = whole;
  for (LowRank& entry : entries) {
    find_left(entry);
    sent.push_back(entry.pt);
  }
  average_together(comm, wire, std::exchange(sent, {}));
  orthonormalise_left(entries);
  for (LowRank& entry : entries) {
    find_right(entry);
    sent.push_back(entry.qt);
  }
  average_together(comm, wire, sent);
}

void power_iteration(LowRank& entry) {
  find_left(entry);
  entry.independent = orthonormalise_rows(entry.pt);
  find_right(entry);
}

}  // namespace locogym
