#include "results/scoring/statistics.hpp"

#include <gtest/gtest.h>

#include <cmath>

namespace locogym::results {
namespace {

using Samples = std::vector<double>;

TEST(Statistics, MatchesThePrintedTableOfStudentsT) {
  for (const auto& [freedom, t] :
       {std::pair{1, 12.706}, {2, 4.303}, {3, 3.182}, {4, 2.776}, {9, 2.262}, {30, 2.042}, {1000, 1.962}}) {
    EXPECT_NEAR(student_t95(freedom), t, 5e-4) << freedom;
  }
}

TEST(Statistics, GivesIntervals) {
  const Estimate plain = estimate_mean(Samples{1, 2, 3});
  EXPECT_EQ(plain.mean, 2);
  EXPECT_NEAR(plain.high, 4.484, 1e-3);
  EXPECT_NEAR(plain.low, -0.484, 1e-3);
  const Estimate geometric = estimate_geometric_mean(Samples{2, 4, 8});
  EXPECT_DOUBLE_EQ(geometric.mean, 4);
  EXPECT_NEAR(std::log2(geometric.high), 4.484, 1e-3);
  EXPECT_EQ(estimate_mean(Samples{0.1, 0.1, 0.1}).high, 0.1);
  EXPECT_EQ(geometric_mean(Samples{0, 5}), 0);
}

TEST(Statistics, PairingTellsApartWhatOverlaps) {
  EXPECT_TRUE(test_in_pairs(Samples{1, 5, 9}, Samples{1.1, 5.11, 9.1}).differs());
  EXPECT_FALSE(test_in_pairs(Samples{1, 5, 9}, Samples{1.1, 5.5, 9.1}).differs());
  EXPECT_FALSE(test_in_pairs(Samples{1, 5, 9}, Samples{1, 5, 9}).differs());
}

// The sleep data of Student's paper, for which R's t.test gives these.
TEST(Statistics, GivesThePublishedPairedTest) {
  const PairedTest test = test_in_pairs(Samples{0.7, -1.6, -0.2, -1.2, -0.1, 3.4, 3.7, 0.8, 0.0, 2.0},
                                        Samples{1.9, 0.8, 1.1, 0.1, -0.1, 4.4, 5.5, 1.6, 4.6, 3.4});
  EXPECT_NEAR(test.p_value, 0.002833, 1e-6);
  EXPECT_NEAR(test.difference.low, 0.7001142, 1e-6);
  EXPECT_NEAR(test.difference.high, 2.4598858, 1e-6);
}

TEST(Statistics, OneSampleHasNoInterval) {
  EXPECT_TRUE(std::isnan(estimate_mean(Samples{3}).low));
  EXPECT_TRUE(std::isnan(estimate_geometric_mean(Samples{3}).high));
}

}  // namespace
}  // namespace locogym::results
