#include <ATen/ATen.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <map>
#include <numeric>
#include <set>

#include "harness/base/messages.hpp"
#include "harness/engine/sampler.hpp"
#include "harness/engine/validation_choice.hpp"
#include "harness/plugins/catalogue.hpp"
#include "locogym/dataset.hpp"
#include "locogym/files.hpp"
#include "locogym/installation.hpp"
#include "locogym/random.hpp"

namespace locogym {
namespace {

constexpr int kClasses = 10;

Sampler sampler_of(int64_t samples, int nodes, const std::string& sharding, int seed = 0) {
  const RunConfig config(Json{{"nodes", nodes}, {"batch", 1}, {"seed", seed}, {"sharding", sharding}});
  return {samples, config, [samples] {
            std::vector<int64_t> labels(samples);
            for (int64_t i = 0; i < samples; ++i) labels[i] = i % kClasses;
            return labels;
          }};
}

// A node's first epoch ends where a sample comes up again.
std::vector<int64_t> first_epoch(const Sampler& sampler, int node) {
  std::vector<int64_t> order;
  for (std::set<int64_t> seen;;) {
    const int64_t sample = sampler.indices(node, std::ssize(order)).front();
    if (!seen.insert(sample).second) return order;
    order.push_back(sample);
  }
}

std::vector<int64_t> counting(int64_t first, int64_t count) {
  std::vector<int64_t> values(count);
  std::iota(values.begin(), values.end(), first);
  return values;
}

TEST(Sharding, EverySampleGoesToExactlyOneNode) {
  for (const char* sharding : {"iid", "contiguous", "dirichlet:alpha=0.1", "by-label:shards=3"}) {
    for (const int nodes : {1, 3, 7}) {
      const Sampler sampler = sampler_of(1009, nodes, sharding);
      std::vector<int64_t> all;
      for (int node = 0; node < nodes; ++node)
        std::ranges::copy(first_epoch(sampler, node), std::back_inserter(all));
      std::ranges::sort(all);
      EXPECT_EQ(all, counting(0, 1009)) << sharding << " on " << nodes;
    }
  }
}

// As in the FedAvg paper: 200 shards of one class each, two to a client.
TEST(Sharding, SortedShardsGiveANodeTwoClassesAtMost) {
  const auto classes_by_node = [](int seed) {
    const Sampler sampler = sampler_of(2000, 100, "by-label", seed);
    std::vector<std::set<int64_t>> classes(100);
    for (int node = 0; node < 100; ++node) {
      EXPECT_EQ(sampler.shard_size(node), 20);
      for (const int64_t sample : first_epoch(sampler, node)) classes[node].insert(sample % kClasses);
    }
    return classes;
  };
  const auto classes = classes_by_node(0);
  EXPECT_THAT(classes, testing::Each(testing::SizeIs(testing::Le(2))));
  // A second shard has the first's class with a chance of 19 in 199.
  EXPECT_GT(std::ranges::count(classes, 2, &std::set<int64_t>::size), 80);
  EXPECT_NE(classes, classes_by_node(1));
}

TEST(Sharding, DomainsAreDealtWholeOrMixedAndNoSampleIsLost) {
  Random random({7});
  const auto up_to = [&](int most) { return 1 + static_cast<int>(random.bits() % most); };
  for (int trial = 0; trial < 60; ++trial) {
    const int nodes = up_to(7);
    const bool is_mixed = trial % 3 == 0;
    std::vector<Domain> domains;
    std::vector<int> domain_of;
    for (int count = 1 + up_to(8); count > 0; --count) {
      const int size = 60 + up_to(60);
      domain_of.insert(domain_of.end(), size, static_cast<int>(domains.size()));
      domains.push_back({std::to_string(count), size});
    }
    const RunConfig config(Json{{"nodes", nodes},
                                {"batch", 1},
                                {"seed", trial},
                                {"sharding", is_mixed ? "dirichlet:alpha=5" : "by-file"}});
    const bool was_muted = mute_repeated_messages(true);
    const Sampler sampler(std::ssize(domain_of), config, {}, domains);
    mute_repeated_messages(was_muted);
    const int period = std::min(nodes, static_cast<int>(domains.size()));
    std::vector<int64_t> all;
    for (int node = 0; node < nodes; ++node) {
      for (const int64_t sample : first_epoch(sampler, node)) {
        all.push_back(sample);
        EXPECT_TRUE(is_mixed || domain_of[sample] % period == node % period) << "trial " << trial;
      }
    }
    std::ranges::sort(all);
    EXPECT_EQ(all, counting(0, std::ssize(domain_of))) << "trial " << trial;
  }
}

// A node's share of a domain has the variance of a beta distribution: (n − 1) / (n²(nα + 1)).
TEST(Sharding, DirichletSharesOfDomainsVaryAsAlphaSays) {
  constexpr int64_t kSize = 100'000;
  for (const double alpha : {0.1, 10.0}) {
    const Shares shares = dirichlet_shares(std::vector(2000, kSize), 4, alpha, 1, "domains");
    double squares = 0;
    for (const Share& share : shares[2]) squares += std::pow(static_cast<double>(share.count) / kSize, 2);
    const double mean = static_cast<double>(samples_in(shares[2])) / kSize / 2000;
    EXPECT_NEAR((squares / 2000 - mean * mean) / (3 / (16 * (4 * alpha + 1))), 1, 0.1);
  }
}

TEST(Sharding, ContiguousBlocksAreShuffledAnewEachEpoch) {
  const Sampler sampler = sampler_of(62, 3, "contiguous");
  EXPECT_THAT(first_epoch(sampler, 0), testing::UnorderedElementsAreArray(counting(0, 21)));
  EXPECT_THAT(first_epoch(sampler, 2), testing::UnorderedElementsAreArray(counting(42, 20)));
  std::vector<int64_t> second;
  for (const int64_t step : counting(21, 21)) second.push_back(sampler.indices(0, step).front());
  EXPECT_THAT(second, testing::UnorderedElementsAreArray(counting(0, 21)));
  EXPECT_NE(second, first_epoch(sampler, 0));
}

// A share p of Dirichlet(α) over n nodes has E[p²] = (α + 1) / (n (nα + 1)).
TEST(Sharding, ClassSharesHaveTheDirichletDistributionsSecondMoment) {
  constexpr int kNodes = 4;
  constexpr int kSeeds = 40;
  constexpr int64_t kOfEachClass = 100;
  for (const double alpha : {0.2, 1.0, 100.0}) {
    double squares = 0;
    for (int seed = 0; seed < kSeeds; ++seed) {
      const Sampler sampler =
          sampler_of(kClasses * kOfEachClass, kNodes, "dirichlet:alpha=" + std::to_string(alpha), seed);
      for (int node = 0; node < kNodes; ++node) {
        std::map<int64_t, double> shares;
        for (const int64_t sample : first_epoch(sampler, node))
          shares[sample % kClasses] += 1.0 / kOfEachClass;
        for (const auto& [label, share] : shares) squares += share * share;
      }
    }
    const double expected = (alpha + 1) / (kNodes * (kNodes * alpha + 1));
    EXPECT_NEAR(squares / (kSeeds * kNodes * kClasses), expected, 0.05 * expected) << alpha;
  }
}

Batch corpus_windows(const std::string& spec, Split split, const std::vector<int64_t>& indices) {
  const auto dataset = build_dataset(Spec::parse(spec)).object;
  return dataset->samples(split, {.context = 16})->batch(indices);
}

TEST(TokenSamples, AreWindowsWithTheNextTokenAsTarget) {
  const std::string text = read_text(installation_prefix() / "share/locogym/corpus.txt", "corpus");
  for (const auto& [split, start] :
       {std::pair{Split::train, size_t{0}}, {Split::validation, text.size() * 9 / 10}}) {
    const Batch batch = corpus_windows("corpus", split, {5});
    for (int i = 0; i < 16; ++i) {
      EXPECT_EQ(batch.inputs[0][i].item<int64_t>(), static_cast<uint8_t>(text[start + 80 + i]));
      EXPECT_EQ(batch.targets[0][i].item<int64_t>(), static_cast<uint8_t>(text[start + 81 + i]));
    }
  }
}

TEST(TokenSamples, APermutedVocabularyIsOneBijectionForInputsAndTargetsOfBothSplits) {
  std::set<std::pair<int64_t, int64_t>> pairs;
  for (const Split split : {Split::train, Split::validation}) {
    const auto tokens = [&](const std::string& spec) {
      const Batch batch = corpus_windows(spec, split, counting(0, 200));
      const at::Tensor all = at::cat({batch.inputs, batch.targets});
      return std::vector(all.const_data_ptr<int64_t>(), all.const_data_ptr<int64_t>() + all.numel());
    };
    const std::vector<int64_t> plain = tokens("corpus");
    const std::vector<int64_t> permuted = tokens("corpus:permute_vocabulary=7");
    for (size_t i = 0; i < plain.size(); ++i) pairs.emplace(plain[i], permuted[i]);
  }
  std::set<int64_t> before;
  std::set<int64_t> after;
  for (const auto& [plain, permuted] : pairs) {
    before.insert(plain);
    after.insert(permuted);
  }
  EXPECT_EQ(before.size(), pairs.size());
  EXPECT_EQ(after.size(), pairs.size());
  EXPECT_NE(before, after);
  EXPECT_LT(*after.rbegin(), 256);
}

// A random choice would be more than 0.06 off for one size in twenty at the period 2.
TEST(ScoredSamples, AreDistinctAndInStepWithNoPeriod) {
  for (int64_t available = 257; available < 100'000; available += available < 3000 ? 7 : 2560) {
    const std::vector<int64_t> chosen = scattered(available, 256);
    ASSERT_EQ(std::set(chosen.begin(), chosen.end()).size(), 256);
    ASSERT_LT(chosen.back(), available);
    for (const int64_t period : {2, 3, 5, 10, 16}) {
      const auto of_first_class = std::ranges::count_if(chosen, [&](int64_t i) { return i % period == 0; });
      ASSERT_NEAR(static_cast<double>(of_first_class) / 256, 1.0 / static_cast<double>(period),
                  available % period == 0 ? 0.004 : 0.06)
          << available << " by " << period;
    }
    const auto in_first_quarter = std::ranges::count_if(chosen, [&](int64_t i) { return i < available / 4; });
    ASSERT_NEAR(static_cast<double>(in_first_quarter), 64, 10) << available;
  }
  EXPECT_EQ(scattered(3, 256), (std::vector<int64_t>{0, 1, 2}));
}

TEST(ScoredSamples, StayEvenlySpacedUnlessThatSkewsTheClasses) {
  std::vector<int64_t> labels(2560);
  for (int64_t i = 0; i < std::ssize(labels); ++i) labels[i] = i / 256;
  EXPECT_EQ(true_to_classes(labels, 256)[3], 30);
  for (int64_t i = 0; i < std::ssize(labels); ++i) labels[i] = i % 10;
  const auto zeros =
      std::ranges::count(true_to_classes(labels, 256), 0, [&](int64_t i) { return labels[i]; });
  EXPECT_EQ(zeros, 26);
}

}  // namespace
}  // namespace locogym
