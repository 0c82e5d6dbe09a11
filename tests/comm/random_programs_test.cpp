// Seeded programs of overlapping calls in random subgroups, against a serial model.

#include "locogym/random.hpp"
#include "tests/comm/network.hpp"

namespace locogym::test {
namespace {

TEST(RandomPrograms, MatchASerialModel) {
  NEEDS_NODES(6);
  for (uint64_t seed = 0; seed < 4; ++seed) {
    on_nodes(6, [&](const Communicator& world) {
      Random shared({seed});
      Random own({seed, 1, static_cast<uint64_t>(world.rank())});
      std::vector<std::pair<Work, at::Tensor>> open;
      for (int call = 0; call < 60; ++call) {
        const int64_t size = 1 + shared.below(6);
        const at::Tensor order = shared.permutation(6);
        const std::vector<int> members(order.const_data_ptr<int64_t>(),
                                       order.const_data_ptr<int64_t>() + size);
        // Whole numbers, so that the model's order of addition does not matter.
        const at::Tensor all = shared.normal({size, size, shared.below(5)}).mul(100).round();
        const auto root = static_cast<int>(shared.below(size));
        const int64_t kind = shared.below(10);
        if (std::ranges::find(members, world.rank()) == members.end()) continue;

        const Communicator comm = world.subgroup(members);
        const at::Tensor mine = all[comm.rank()];
        const auto at_root = [&](const at::Tensor& result) {
          return comm.rank() == root ? result : at::Tensor();
        };
        if (kind == 0) open.emplace_back(comm.start_all_reduce(mine), all.sum(0));
        if (kind == 1) open.emplace_back(comm.start_broadcast(mine, root), all[root]);
        if (kind == 2) open.emplace_back(comm.start_reduce(mine, root, Reduce::max), at_root(all.amax(0)));
        if (kind == 3) open.emplace_back(comm.start_all_gather(mine), all);
        if (kind == 4) open.emplace_back(comm.start_gather(mine, root), at_root(all));
        if (kind == 5) open.emplace_back(comm.start_scatter(mine[0], mine, root), all[root][comm.rank()]);
        if (kind == 6)
          open.emplace_back(comm.start_reduce_scatter(mine), all.sum(0).narrow(0, comm.rank(), 1));
        if (kind == 7) {
          const int source = (comm.rank() + comm.size() - root) % comm.size();
          comm.send(mine, (comm.rank() + root) % comm.size(), call);
          open.emplace_back(comm.start_recv(mine, source, call), all[source]);
        }
        if (kind == 8) {
          EXPECT_TRUE(close(at::stack(comm.all_to_all(mine.unbind())), all.select(1, comm.rank())));
        }
        if (kind == 9) {
          const at::Tensor last = comm.all_gather_unequal(mine.narrow(0, 0, comm.rank()))[root];
          EXPECT_TRUE(close(last, all[root].narrow(0, 0, root).flatten()));
        }
        if (!open.empty() && own.below(3) == 0) {
          const auto chosen = open.begin() + own.below(std::ssize(open));
          const at::Tensor result = chosen->first.wait();
          EXPECT_TRUE(chosen->second.defined() ? close(result, chosen->second)
                                               : testing::AssertionResult(!result.defined()));
          open.erase(chosen);
        }
      }
      for (auto& [work, expected] : open) {
        if (!expected.defined()) continue;
        EXPECT_TRUE(close(work.wait(), expected));
      }
    });
  }
}

}  // namespace
}  // namespace locogym::test
