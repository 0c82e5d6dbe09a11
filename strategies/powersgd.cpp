// PowerSGD, after the authors' rank-k reducer.
//
// Rule: for each matrix M = g + e:  P = mean(M·Q), orthonormalised;  Q = mean(Mᵀ·P);  ĝ = P·Qᵀ;
//   e ← M − ĝ. The optimizer consumes ĝ. Vectors are averaged whole. It logs ‖M − ĝ‖/‖M‖.
// Cost: two all-reduces a step, together 4r(n + m) bytes for each n × m matrix.
// Departures: a matrix that its factors would not shrink is averaged whole. A dependent column of P
//   becomes zero, not NaN, and Q's matching column starts afresh.

#include "locogym/codecs.hpp"
#include "locogym/device.hpp"
#include "locogym/linalg.hpp"
#include "locogym/strategy.hpp"
#include "locogym/wire.hpp"

namespace locogym::strategies {
namespace {

class PowerSgd final : public CommunicationModule {
 public:
  explicit PowerSgd(Options& options)
      : rank_(options.positive("rank", 1, "rank of the factors")),
        error_feedback_(
            options.flag("error_feedback", true, "carry what the factors miss over to the next step")),
        warm_start_(options.flag("warm_start", true, "start from the last step's Q")),
        start_step_(options.integer("start_step", 0, Range::at_least(0), "average plainly before this step")),
        random_queries_(options.choice("query_init", "random", {"random", "eye"}, "how Q starts") ==
                        "random"),
        wire_(options) {
    options.search("rank", SearchRange::logarithmic(1, 32));
  }

  void init_node(Node& node) override {
    for (const Parameter& parameter : node.parameters()) {
      const at::Tensor gradient = as_matrix(parameter.grad);
      const int64_t rank = std::min({rank_, gradient.size(0), gradient.size(1)});
      if (!LowRank::saves_bytes(gradient.size(0), gradient.size(1), rank)) {
        whole_.push_back(gradient);
        continue;
      }
      matrices_.push_back(
          {gradient, node.state(parameter.name + ".error", at::zeros_like(gradient)),
           node.state(parameter.name + ".query", fresh_query(node, gradient, rank).to(gradient.device()))});
    }
  }

  void exchange_gradients(Node& node) override {
    if (node.local_step() < start_step_) {
      wire_.average(node.comm(), node.flat_gradients());
      return;
    }
    std::vector<LowRank> factors;
    factors.reserve(matrices_.size());
    for (const Matrix& matrix : matrices_)
      factors.push_back({matrix.error.add_(matrix.gradient), matrix.query});
    power_iteration(node.comm(), factors, whole_, wire_);

    const std::vector<at::Tensor> fresh = fresh_queries(node);
    std::vector<at::Tensor> norms;  // of M and of M − ĝ, for each matrix
    for (size_t i = 0; i < matrices_.size(); ++i) {
      const Matrix& matrix = matrices_[i];
      norms.push_back(euclidean_norm(matrix.error));
      matmul_into(matrix.gradient, factors[i].pt.t(), factors[i].qt);
      norms.push_back(euclidean_norm(matrix.error.sub_(matrix.gradient)));
      if (!error_feedback_) matrix.error.zero_();
      renew_query(matrix, factors[i], fresh[i].view_as(matrix.query));
    }
    const at::Tensor totals =
        norms.empty() ? at::zeros({2}, at::kDouble) : at::stack(norms).view({-1, 2}).norm(2, {0});
    node.log_tensor("compression_error", at::where(totals[0] > 0, totals[1] / totals[0], 0));
  }

 private:
  struct Matrix {
    at::Tensor gradient;
    at::Tensor error;  // holds M during a step
    at::Tensor query;  // Qᵀ
  };

  at::Tensor fresh_query(Node& node, const at::Tensor& gradient, int64_t rank) const {
    const int64_t columns = gradient.size(1);
    return random_queries_ ? node.shared_random().normal({rank, columns}) : at::eye(rank, columns);
  }

  // Flat, and on the device by one copy.
  std::vector<at::Tensor> fresh_queries(Node& node) const {
    std::vector<at::Tensor> queries;
    std::vector<int64_t> sizes;
    for (const Matrix& matrix : matrices_) {
      queries.push_back(fresh_query(node, matrix.gradient, matrix.query.size(0)).flatten());
      sizes.push_back(matrix.query.numel());
    }
    if (queries.empty()) return {};
    return upload(at::cat(queries), node.flat_gradients().device()).split_with_sizes(sizes);
  }

  void renew_query(const Matrix& matrix, const LowRank& factors, const at::Tensor& fresh) const {
    // The length of Q's columns does not affect P. At length 1, M·Q cannot underflow before M does.
    const at::Tensor lengths = at::linalg_vector_norm(factors.qt, 2, 1, /*keepdim=*/true, at::kDouble);
    matrix.query.copy_(warm_start_ ? at::where(lengths > 0, factors.qt / lengths, fresh) : fresh);
  }

  int64_t rank_;
  bool error_feedback_;
  bool warm_start_;
  int64_t start_step_;
  bool random_queries_;
  Wire wire_;
  std::vector<Matrix> matrices_;
  std::vector<at::Tensor> whole_;
};

}  // namespace

LOCOGYM_STRATEGY("powersgd", communicate_optimize<PowerSgd>, "average low-rank factors of the gradients")
LOCOGYM_MODULE("powersgd", make<PowerSgd>, "average low-rank factors of the gradients")

}  // namespace locogym::strategies
