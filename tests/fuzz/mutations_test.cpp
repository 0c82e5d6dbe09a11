// The fuzz targets on seeded mutations, so that every build runs them. `make fuzz` searches further.

#include <gtest/gtest.h>

#include <random>

#include "tests/fuzz/targets/targets.hpp"

namespace locogym::test {
namespace {

TEST(Parsers, AcceptTheirSeedsAndSurviveMutationsOfThem) {
  std::mt19937_64 random(0);  // NOLINT(bugprone-random-generator-seed): a failure must repeat
  for (const FuzzTarget& target : fuzz_targets()) {
    SCOPED_TRACE(target.name);
    const std::vector<std::string> seeds = target.seeds();
    for (const std::string& seed : seeds) EXPECT_TRUE(target.accepts(seed)) << seed.substr(0, 200);
    int refused = 0;
    for (int trial = 0; trial < 1000; ++trial) {
      std::string input = seeds[trial % seeds.size()];
      const size_t place = random() % input.size();
      input[place] = static_cast<char>(trial % 3 == 0 ? random() : input[place] + 1);
      if (trial % 7 == 0) input.resize(place);
      refused += target.accepts(input) ? 0 : 1;
    }
    EXPECT_GT(refused, 50);
  }
}

}  // namespace
}  // namespace locogym::test
