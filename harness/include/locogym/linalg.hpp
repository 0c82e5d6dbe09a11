#pragma once

#include <ATen/core/Tensor.h>

#include <array>
#include <span>

#include "locogym/node.hpp"

namespace locogym {

// A contiguous tensor viewed as [first axis, the rest]. A vector or scalar becomes one row.
at::Tensor as_matrix(const at::Tensor& tensor);

// What Muon and Dion treat as a matrix: role `hidden`, two or more axes, and not empty.
bool is_hidden_matrix(const Parameter& parameter);

// As at::mm, through the kernels of cpu.hpp for fp32 on a CPU.
at::Tensor product(const at::Tensor& a, const at::Tensor& b);
// out = a·b, where out overlaps neither
void matmul_into(const at::Tensor& out, const at::Tensor& a, const at::Tensor& b);
// out += scale × a·b
void add_matmul(const at::Tensor& out, const at::Tensor& a, const at::Tensor& b, double scale = 1);

// The 2-norm of all elements as an fp64 scalar, free of the overflow and underflow of fp32 squares.
at::Tensor euclidean_norm(const at::Tensor& tensor);

// Muon's five Newton-Schulz iterations: `matrix` with its singular values moved near 1.
at::Tensor newton_schulz(const at::Tensor& matrix);
// The same with an iteration X ← aX + (bA + cA²)X, where A = XXᵀ, for each {a, b, c}.
at::Tensor newton_schulz(const at::Tensor& matrix, std::span<const std::array<double, 3>> iterations);

}  // namespace locogym
