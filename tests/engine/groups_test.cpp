#include "locogym/groups.hpp"

#include "tests/engine/toy.hpp"
#include "tests/support/tensors.hpp"

namespace locogym::test {
namespace {

TEST(ShuffledNodes, AreThePermutationThatEachWouldDrawForItself) {
  const auto step = [](Node& node) {
    if (node.rank() == 5) node.shared_random().bits();  // which must not get the others' shuffle
    for (int round = 0; round < 2; ++round) {
      Random own = node.shared_random();
      const at::Tensor expected = own.permutation(node.num_nodes());
      const std::shared_ptr<const ShuffledNodes> shuffled = shuffled_nodes(node);
      EXPECT_TRUE(close(at::tensor(shuffled->order, at::kLong), expected));
      EXPECT_TRUE(close(at::tensor(shuffled->places, at::kLong), expected.argsort()));
      EXPECT_EQ(node.shared_random().bits(), own.bits());
    }
  };
  for (const int nodes : {1, 11, 12}) {
    Heard heard;
    const TrainingResult result = train({.nodes = nodes, .steps = 2, .cores = 2}, std::make_shared<Toy>(),
                                        in_process([&] { return std::make_shared<Scripted>(step); }), heard);
    EXPECT_EQ(result.outcome.status, results::Status::finished) << result.outcome.message;
  }
}

}  // namespace
}  // namespace locogym::test
