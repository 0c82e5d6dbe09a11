// "Dion: Distributed Orthonormalized Updates", arXiv 2504.05295.
//
// Rule: for each hidden matrix W (m × n):  M ← M + g;  P = mean(M·Q), orthonormalised;  R = mean(Mᵀ·P);
//   M ← M − (1 − μ)·P·Rᵀ;  Q = R with columns of length 1;  W ← (1 − lr·wd)·W − lr·√(m/n)·P·Qᵀ.
//   Where m < n, the iteration is on Mᵀ, so Q is m × r, and W takes Q·Pᵀ at the same √(m/n).
//   Other tensors go to `optimizer`, on averaged gradients.
// Cost: two all-reduces a step, together 4r(m + n) bytes a matrix. Where that is no smaller than the
//   matrix, as at the default full rank, its gradient is averaged whole instead.
// Departures: Gram-Schmidt in place of QR. A dependent column of P becomes zero, and Q keeps its old one.
// rule=locogym-1.0: the iteration is on M for any shape.

#include <cmath>

#include "locogym/codecs.hpp"
#include "locogym/linalg.hpp"
#include "locogym/rule.hpp"
#include "locogym/strategy.hpp"
#include "locogym/wire.hpp"

namespace locogym::strategies {
namespace {

class Dion final : public Strategy {
 public:
  explicit Dion(Options& options)
      : transposes_wide_(follows_authors(options)),
        lr_(options.number("lr", 0.01, Range::at_least(0), "learning rate of hidden matrices")),
        mu_(options.number("momentum", 0.95, Range::between(0, 1),
                           "share of the applied momentum that stays")),
        weight_decay_(
            options.number("weight_decay", 0.01, Range::at_least(0), "weight decay of hidden matrices")),
        fraction_(options.number("rank_fraction", 1, Range::share(), "rank as a share of the shorter side")),
        rest_spec_(options, "optimizer"),
        schedule_(options),
        wire_(options) {
    options.search("lr", SearchRange::logarithmic(0.004, 0.2));
    options.search("momentum", SearchRange::linear(0.4, 1));
    options.search("rank_fraction", SearchRange::logarithmic(0.02, 1));
    options.search("optimizer.lr", SearchRange::logarithmic(0.002, 0.1));
  }

  void init_node(Node& node) override {
    for (const Parameter& parameter : node.parameters()) {
      if (!is_hidden_matrix(parameter)) {
        rest_.emplace_back(&parameter, rest_spec_.build(node, parameter.name, {&parameter, 1}));
        whole_.push_back(parameter.grad);
        continue;
      }
      const at::Tensor weight = as_matrix(parameter.value);
      const int64_t rows = weight.size(0);
      const int64_t columns = weight.size(1);
      const auto rank =
          static_cast<int64_t>(std::ceil(fraction_ * static_cast<double>(std::min(rows, columns))));
      const bool factored = LowRank::saves_bytes(rows, columns, rank);
      const bool is_transposed = transposes_wide_ && rows < columns;
      if (!factored) whole_.push_back(parameter.grad);
      (factored ? factored_ : averaged_)
          .push_back(
              {weight, as_matrix(parameter.grad),
               node.state(parameter.name + ".momentum", at::zeros_like(weight)),
               node.state(
                   parameter.name + ".query",
                   node.shared_random().normal({rank, is_transposed ? rows : columns}).to(weight.device())),
               is_transposed});
    }
  }

  void step(Node& node) override {
    const double factor = schedule_.factor(node);
    std::vector<LowRank> factors;
    factors.reserve(factored_.size());
    for (const Matrix& matrix : factored_) factors.push_back(matrix.take_gradient());
    power_iteration(node.comm(), factors, whole_, wire_);
    for (size_t i = 0; i < factored_.size(); ++i) update(factored_[i], factors[i], lr_ * factor);
    for (const Matrix& matrix : averaged_) {
      LowRank own = matrix.take_gradient();
      power_iteration(own);
      update(matrix, own, lr_ * factor);
    }
    for (const auto& [parameter, optimizer] : rest_) {
      optimizer->step(parameter->value.view({-1}), parameter->grad.view({-1}), factor);
    }
    node.report_learning_rate(lr_ * factor);
  }

 private:
  struct Matrix {
    at::Tensor weight, gradient, momentum;
    at::Tensor query;  // Qᵀ
    bool is_transposed;

    [[nodiscard]] LowRank take_gradient() const {
      momentum.add_(gradient);
      return {is_transposed ? momentum.t() : momentum, query};
    }

    // target += scale × P·Qᵀ, or its transpose
    void add_product(const at::Tensor& target, const at::Tensor& pt, const at::Tensor& qt,
                     double scale) const {
      is_transposed ? add_matmul(target, qt.t(), pt, scale) : add_matmul(target, pt.t(), qt, scale);
    }
  };

  void update(const Matrix& matrix, const LowRank& factors, double lr) const {
    matrix.add_product(matrix.momentum, factors.pt, factors.qt, -(1 - mu_));
    const at::Tensor q = factors.qt.div_(at::linalg_vector_norm(factors.qt, 2, 1, /*keepdim=*/true) + 1e-8);
    const double aspect =
        static_cast<double>(matrix.weight.size(0)) / static_cast<double>(matrix.weight.size(1));
    matrix.add_product(matrix.weight.mul_(1 - lr * weight_decay_), factors.pt, q, -lr * std::sqrt(aspect));
    matrix.query.mul_(factors.independent.logical_not().to(at::kFloat).unsqueeze(1)).add_(q);
  }

  bool transposes_wide_;
  double lr_;
  double mu_;
  double weight_decay_;
  double fraction_;
  OptimSpec rest_spec_;
  Schedule schedule_;
  Wire wire_;
  std::vector<Matrix> factored_;  // whose factors are sent
  std::vector<Matrix> averaged_;  // whose gradient is sent
  std::vector<at::Tensor> whole_;
  std::vector<std::pair<const Parameter*, std::unique_ptr<Optimizer>>> rest_;
};

}  // namespace

LOCOGYM_STRATEGY("dion", make<Dion>, "orthonormal low-rank updates by power iteration")

}  // namespace locogym::strategies
