#include "harness/toolkit/gram_iteration.hpp"
#include "locogym/cpu.hpp"
#include "locogym/fast_path.hpp"
#include "locogym/linalg.hpp"
#include "tests/support/tensors.hpp"

namespace locogym::test {
namespace {

TEST(Gemm, MatchesDoublePrecisionForAnyShapeAndLayout) {
  Random random({8});
  const auto size = [&] {
    return random.below(4) == 0 ? random.below(4) : random.below(random.below(8) == 0 ? 600 : 70);
  };
  const auto matrix = [&](int64_t rows, int64_t columns) {
    const int64_t layout = random.below(3);
    if (layout == 0) return random.normal({rows, columns});
    return layout == 1 ? random.normal({columns, rows}).t() : random.normal({rows, columns, 2}).select(2, 1);
  };
  for (int trial = 0; trial < 400; ++trial) {
    const at::Tensor a = matrix(size(), size());
    const at::Tensor b = matrix(a.size(1), size());
    const at::Tensor expected = a.to(at::kDouble).mm(b.to(at::kDouble)).to(at::kFloat);
    ASSERT_TRUE(close(product(a, b), expected, 2e-4)) << a.sizes() << b.sizes();
    const at::Tensor sum = at::ones_like(expected);
    add_matmul(sum, a, b, -0.5);
    ASSERT_TRUE(close(sum, 1 - expected / 2, 2e-4)) << a.sizes() << b.sizes();
  }
}

TEST(Gemm, InBf16IsTheExactProductOfTheRoundedFactors) {
  if (!cpu::multiplies_bf16()) {
    EXPECT_THAT(error_of([] { cpu::gemm_bf16({}); }), mentions("needs multiplies_bf16()"));
    return;
  }
  Random random({11});
  const auto size = [&] { return random.below(random.below(6) == 0 ? 600 : 70); };
  // Within a frame of NaN, which no read may touch.
  const auto matrix = [&](int64_t rows, int64_t columns, bool is_transposed) {
    const at::Tensor frame =
        is_transposed ? at::full({columns + 1, rows + 3}, NAN).t() : at::full({rows + 1, columns + 3}, NAN);
    return frame.slice(0, 0, rows).slice(1, 0, columns).copy_(random.normal({rows, columns}));
  };
  const auto view_of = [](const at::Tensor& x) {
    return cpu::MatrixView{x.const_data_ptr<float>(), x.stride(0), x.stride(1)};
  };
  const auto rounded = [](const at::Tensor& x) { return x.to(at::kBFloat16).to(at::kDouble); };
  for (int trial = 0; trial < 200; ++trial) {
    const at::Tensor a = matrix(1 + size(), size(), trial % 2 == 0);
    const at::Tensor b = matrix(a.size(1), 1 + size(), trial % 4 < 2);
    const at::Tensor c = matrix(a.size(0), b.size(1), false);
    const at::Tensor bias = random.normal({b.size(1)});
    const bool accumulates = trial % 3 == 0;
    const at::Tensor expected = (0.5 * rounded(a).mm(rounded(b)) + (accumulates ? c : bias)).to(at::kFloat);
    cpu::gemm_bf16({c.size(0), c.size(1), a.size(1), view_of(a), view_of(b), c.data_ptr<float>(), c.stride(0),
                    0.5, accumulates, bias.const_data_ptr<float>()});
    ASSERT_TRUE(close(c, expected, 2e-4)) << a.sizes() << b.sizes();
  }
}

TEST(Scans, FindTheOneBadValueAndSurviveExtremes) {
  for (int64_t place = 0; place < 37; ++place) {
    std::vector<float> values(37, -3.4e38F);
    ASSERT_TRUE(cpu::all_finite(values.data(), 37));
    values[place] = std::array{NAN, INFINITY, -INFINITY}[place % 3];
    EXPECT_FALSE(cpu::all_finite(values.data(), 37));
  }
  for (const double value : {1e-30, 1.0, 1e30}) {
    EXPECT_NEAR(euclidean_norm(at::full({100}, value)).item<double>() / value, 10, 1e-6);
  }
}

at::Tensor iterated_on_singular_values(const at::Tensor& matrix) {
  auto [u, s, vt] = at::linalg_svd(matrix.to(at::kDouble), /*full_matrices=*/false);
  s = s / (s.norm() + 1e-7);
  for (int i = 0; i < 5; ++i) s = 3.4445 * s - 4.7750 * s.pow(3) + 2.0315 * s.pow(5);
  return (u * s).mm(vt).to(at::kFloat);
}

TEST(NewtonSchulz, MatchesThePolynomialOnTheSingularValues) {
  for (const auto& shape :
       std::vector<std::vector<int64_t>>{{24, 24}, {16, 64}, {64, 16}, {1, 5}, {150, 140}}) {
    // Of nearly rank 1, as gradients are: the hard case for rounding.
    Random random({9});
    const at::Tensor matrix =
        random.normal({shape[0], 1}) * random.normal({1, shape[1]}) + 0.003 * random.normal(shape);
    const at::Tensor expected = iterated_on_singular_values(matrix);
    EXPECT_TRUE(close(newton_schulz(matrix), expected, 2e-4));
    const PlainPathGuard plain;
    EXPECT_TRUE(close(newton_schulz(matrix), expected, 2e-4));
  }
}

TEST(NewtonSchulz, OnTheGramMatrixItDoesToo) {
  Random random({12});
  for (const auto& shape : std::vector<std::vector<int64_t>>{{128, 128}, {512, 128}, {96, 333}, {150, 140}}) {
    // From well conditioned to rank 1, and at sizes whose squares fp32 cannot hold.
    for (const auto& [noise, size] :
         {std::pair{1e3, 1.0}, {0.1, 1e25}, {0.003, 1e-3}, {0.0, 1.0}, {1.0, 0.0}}) {
      const at::Tensor matrix =
          size * (random.normal({shape[0], 1}) * random.normal({1, shape[1]}) + noise * random.normal(shape));
      ASSERT_TRUE(suits_gram_iteration(matrix));
      const at::Tensor sum = at::ones(shape);
      add_gram_iterated(sum, matrix, kMuonIterations, -2);
      const at::Tensor expected = iterated_on_singular_values(matrix);
      EXPECT_LE(((1 - sum) / 2 - expected).norm().item<double>(), 1e-3 * expected.norm().item<double>())
          << matrix.sizes() << noise;
    }
  }
}

TEST(Random, UniformDrawsAreEvenAndUncorrelated) {
  const at::Tensor draws = Random({10}).uniform({200'000});
  EXPECT_TRUE(close(draws.histc(10, 0, 1), at::full({10}, 20'000.F), 600));
  EXPECT_LT(draws.max().item<float>(), 1);
  for (const int64_t lag : {1, 2, 16, 4096}) {
    EXPECT_NEAR(((draws - 0.5) * (draws.roll(lag) - 0.5)).mean().item<double>() * 12, 0, 0.01);
  }
  EXPECT_FALSE(draws.equal(Random({10, 0}).uniform({200'000})));
}

}  // namespace
}  // namespace locogym::test
