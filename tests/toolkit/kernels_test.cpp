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

TEST(NewtonSchulz, MatchesThePolynomialOnTheSingularValues) {
  for (const auto& shape :
       std::vector<std::vector<int64_t>>{{24, 24}, {16, 64}, {64, 16}, {1, 5}, {150, 140}}) {
    // Of nearly rank 1, as gradients are: the hard case for rounding.
    Random random({9});
    const at::Tensor matrix =
        random.normal({shape[0], 1}) * random.normal({1, shape[1]}) + 0.003 * random.normal(shape);
    auto [u, s, vt] = at::linalg_svd(matrix.to(at::kDouble), /*full_matrices=*/false);
    s = s / (s.norm() + 1e-7);
    for (int i = 0; i < 5; ++i) s = 3.4445 * s - 4.7750 * s.pow(3) + 2.0315 * s.pow(5);
    const at::Tensor expected = (u * s).mm(vt).to(at::kFloat);
    EXPECT_TRUE(close(newton_schulz(matrix), expected, 2e-4));
    const PlainPathGuard plain;
    EXPECT_TRUE(close(newton_schulz(matrix), expected, 2e-4));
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
