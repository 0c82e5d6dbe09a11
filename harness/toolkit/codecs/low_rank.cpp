#include "locogym/codecs/low_rank.hpp"

#include <ATen/ATen.h>

#include <cmath>

#include "locogym/cpu.hpp"
#include "locogym/fast_path.hpp"
#include "locogym/linalg.hpp"

namespace locogym {
namespace {

constexpr double kDependentBelow = 1e-5;

at::Tensor orthonormalise_plainly(const at::Tensor& rows) {
  const auto normalise = [](const at::Tensor& row, double floor) {
    const at::Tensor norm = euclidean_norm(row);
    row.copy_(row.to(at::kDouble) * at::where(norm > floor, norm.reciprocal(), 0));
  };
  for (int64_t i = 0; i < rows.size(0); ++i) {
    const at::Tensor row = rows[i];
    const at::Tensor earlier = rows.narrow(0, 0, i);
    normalise(row, 0);
    // Twice, because fp32 leaves a trace of what the first pass removes.
    for (int pass = 0; pass < 2 && i > 0; ++pass) row.sub_(earlier.t().mv(earlier.mv(row)));
    normalise(row, kDependentBelow);
  }
  return rows.ne(0).any(1);
}

// The same in blocks of rows, so that most of the work is matrix products.
class BlockGramSchmidt {
 public:
  explicit BlockGramSchmidt(const at::Tensor& rows)
      : data_(rows.data_ptr<float>()),
        count_(rows.size(0)),
        length_(rows.size(1)),
        overlaps_(kBlock * count_) {}

  at::Tensor run() {
    at::Tensor independent = at::empty({count_}, at::kBool);
    for (int64_t first = 0; first < count_; first += kBlock) {
      const int64_t end = std::min(count_, first + kBlock);
      for (int64_t i = first; i < end; ++i) normalise(i, 0);
      // The second pass removes the trace that fp32 leaves of the first, which normalising magnified.
      for (int pass = 0; pass < 2; ++pass) {
        project_out(first, end, 0, first);
        for (int64_t i = first; i < end; ++i) {
          project_out(i, i + 1, first, i);
          if (pass == 0) project_out(i, i + 1, first, i);
          independent.data_ptr<bool>()[i] = normalise(i, pass == 0 ? kDependentBelow : 0.1);
        }
      }
    }
    return independent;
  }

 private:
  static constexpr int64_t kBlock = 12;

  bool normalise(int64_t row, double floor) {
    float* values = data_ + row * length_;
    const double norm = std::sqrt(cpu::sum_of_squares(values, length_));
    const double factor = norm > floor ? 1 / norm : 0;
    for (int64_t i = 0; i < length_; ++i) values[i] = static_cast<float>(values[i] * factor);
    return norm > floor;
  }

  // Removes from rows [first, end) their parts along the finished rows [basis_first, basis_end).
  void project_out(int64_t first, int64_t end, int64_t basis_first, int64_t basis_end) {
    const int64_t count = end - first;
    const int64_t size = basis_end - basis_first;
    if (size == 0) return;
    float* target = data_ + first * length_;
    const cpu::MatrixView basis{data_ + basis_first * length_, length_};
    cpu::gemm({count, size, length_, {target, length_}, basis.transposed(), overlaps_.data(), size});
    cpu::gemm(
        {count, length_, size, {overlaps_.data(), size}, basis, target, length_, -1, /*accumulate=*/true});
  }

  float* data_;
  int64_t count_;
  int64_t length_;
  std::vector<float> overlaps_;
};

void average_together(const Communicator& comm, const std::vector<at::Tensor>& tensors) {
  if (tensors.empty()) return;
  std::vector<at::Tensor> flat;
  flat.reserve(tensors.size());
  for (const at::Tensor& tensor : tensors) flat.push_back(tensor.view({-1}));
  const at::Tensor joined = at::cat(flat);
  comm.all_reduce(joined, Reduce::mean);
  int64_t offset = 0;
  for (const at::Tensor& part : flat)
    part.copy_(joined.narrow(0, std::exchange(offset, offset + part.numel()), part.numel()));
}

void find_left(LowRank& entry) { entry.pt = product(entry.qt, entry.matrix.t()); }

void find_right(LowRank& entry) {
  entry.independent = orthonormalise_rows(entry.pt);
  entry.qt = product(entry.pt, entry.matrix);
}

}  // namespace

at::Tensor orthonormalise_rows(const at::Tensor& rows) {
  TORCH_CHECK(rows.dim() == 2, "orthonormalise_rows takes a matrix, not ", rows.sizes());
  const bool fast = takes_fast_path(rows) && rows.is_contiguous() && rows.scalar_type() == at::kFloat;
  return fast ? BlockGramSchmidt(rows).run() : orthonormalise_plainly(rows);
}

void power_iteration(const Communicator& comm, std::span<LowRank> entries,
                     const std::vector<at::Tensor>& whole) {
  std::vector<at::Tensor> sent = whole;
  for (LowRank& entry : entries) {
    find_left(entry);
    sent.push_back(entry.pt);
  }
  average_together(comm, std::exchange(sent, {}));
  for (LowRank& entry : entries) {
    find_right(entry);
    sent.push_back(entry.qt);
  }
  average_together(comm, sent);
}

void power_iteration(LowRank& entry) {
  find_left(entry);
  find_right(entry);
}

}  // namespace locogym
