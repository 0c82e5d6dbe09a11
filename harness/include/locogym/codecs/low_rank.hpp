#pragma once

#include <ATen/core/Tensor.h>

#include <span>
#include <vector>

#include "locogym/communicator.hpp"
#include "locogym/wire.hpp"

namespace locogym {

// Gram-Schmidt over the rows, in order and in place, with the same result at any scale. A row that
// depends on earlier ones (under 1e-5 of it is left) becomes zero. Returns which did not: bool [rows].
at::Tensor orthonormalise_rows(const at::Tensor& rows);

// A matrix M[n, m] and factors of rank r, with M ≈ P·Qᵀ. The factors are stored transposed, so that
// each of their columns is contiguous.
struct LowRank {
  at::Tensor matrix;
  at::Tensor qt;             // [r, m]
  at::Tensor pt{};           // [r, n]
  at::Tensor independent{};  // bool [r]: which columns of P are not zero

  // Whether the factors are smaller than the matrix: r(n + m) < nm.
  static bool saves_bytes(int64_t n, int64_t m, int64_t r) { return r * (n + m) < n * m; }
};

// One step of power iteration on the mean of the members' matrices, from each entry's `qt`:
//   P = mean(M·Q), orthonormalised;  Q = mean(Mᵀ·P)
// It takes two all-reduces for all entries together. The first also averages `whole` in place.
void power_iteration(const Communicator& comm, std::span<LowRank> entries,
                     const std::vector<at::Tensor>& whole);
void power_iteration(const Communicator& comm, std::span<LowRank> entries,
                     const std::vector<at::Tensor>& whole, const Wire& wire);

// The same for one matrix that needs no averaging.
void power_iteration(LowRank& entry);

}  // namespace locogym
