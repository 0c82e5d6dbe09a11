#pragma once

// Muon's Newton-Schulz iterations on the Gram matrix of the shorter side, for a CPU.
//
// Each multiplies X by a polynomial P of A = XᵀX, which turns A into P·A·P. So the P can be found and
// multiplied up among small symmetric matrices, and X is touched only at the start and the end. That halves
// the arithmetic.

#include <ATen/core/Tensor.h>

#include <array>
#include <span>

namespace locogym {

inline constexpr std::array<double, 3> kMuonIteration{3.4445, -4.7750, 2.0315};
inline constexpr std::array kMuonIterations{kMuonIteration, kMuonIteration, kMuonIteration, kMuonIteration,
                                            kMuonIteration};

// Smaller matrices would gain little.
inline constexpr int64_t kLeastGramSide = 96;

bool suits_gram_iteration(const at::Tensor& matrix);

// target += scale × newton_schulz(matrix, iterations), to a thousandth of its norm at any condition. Both are
// contiguous.
void add_gram_iterated(const at::Tensor& target, const at::Tensor& matrix,
                       std::span<const std::array<double, 3>> iterations, double scale);

}  // namespace locogym
