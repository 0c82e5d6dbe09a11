// Every operation's result, and its bytes by the table in docs/accounting.md.

#include <thread>

#include "locogym/random.hpp"
#include "tests/comm/network.hpp"

namespace locogym::test {
namespace {

// Rank r holds 100r + 0, 1, 2, ...
at::Tensor values_of(int64_t rank, int64_t count = 6) { return at::arange(count, at::kFloat) + 100 * rank; }

at::Tensor everyones(int size, int64_t count = 6) {
  return at::arange(size, at::kFloat).unsqueeze(1) * 100 + at::arange(count, at::kFloat);
}

class Collectives : public testing::TestWithParam<int> {
 protected:
  void SetUp() override { NEEDS_NODES(n); }

  const int n = GetParam();
  const int last = n - 1;
  static constexpr int64_t kBytes = 24;  // of values_of()
};

INSTANTIATE_TEST_SUITE_P(Nodes, Collectives, testing::Values(1, 2, 4, 7), testing::PrintToStringParamName());

TEST_P(Collectives, AllReduce) {
  const at::Tensor all = everyones(n);
  const std::vector<std::pair<Reduce, at::Tensor>> cases{{Reduce::sum, all.sum(0)},
                                                         {Reduce::mean, all.mean(0)},
                                                         {Reduce::min, all.amin(0)},
                                                         {Reduce::max, all.amax(0)}};
  const NetworkRun run = on_nodes(n, [&](const Communicator& comm) {
    for (const auto& [reduce, expected] : cases) {
      const at::Tensor mine = values_of(comm.rank());
      comm.all_reduce(mine, reduce);
      EXPECT_TRUE(close(mine, expected));
    }
  });
  EXPECT_EQ(run.bytes(), 4 * (2 * (n - 1) * kBytes));
}

TEST_P(Collectives, ProductAndBitOperations) {
  on_nodes(n, [&](const Communicator& comm) {
    const auto reduced = [&](int value, Reduce reduce) {
      return comm.start_all_reduce(at::full({}, value, at::kInt), reduce).wait().item<int>();
    };
    EXPECT_EQ(reduced(2, Reduce::product), 1 << n);
    EXPECT_EQ(reduced(1 << comm.rank(), Reduce::bit_or), (1 << n) - 1);
    EXPECT_EQ(reduced(255 ^ (1 << comm.rank()), Reduce::bit_and), 256 - (1 << n));
    EXPECT_EQ(reduced(5, Reduce::bit_xor), n % 2 * 5);
    EXPECT_EQ(reduced(-comm.rank(), Reduce::mean), -(n - 1) / 2);
  });
}

TEST_P(Collectives, BroadcastAndReduceUseTheirRoot) {
  const NetworkRun run = on_nodes(n, [&](const Communicator& comm) {
    const at::Tensor sent = values_of(comm.rank());
    comm.broadcast(sent, last);
    EXPECT_TRUE(close(sent, values_of(last)));
    const at::Tensor summed = values_of(comm.rank());
    comm.reduce(summed, last);
    EXPECT_TRUE(close(summed, comm.rank() == last ? everyones(n).sum(0) : values_of(comm.rank())));
  });
  // By node count: what the root sends, and what each other node passes on.
  const std::map<int, std::pair<int64_t, int64_t>> relayed{
      {1, {0, 0}}, {2, {24, 0}}, {4, {24, 16}}, {7, {24, 20}}};
  for (int node = 0; node < n; ++node) {
    EXPECT_EQ(run.traffic[node][static_cast<size_t>(Operation::broadcast)].bytes,
              node == last ? relayed.at(n).first : relayed.at(n).second);
    EXPECT_EQ(run.traffic[node][static_cast<size_t>(Operation::reduce)].bytes, node == last ? 0 : kBytes);
  }
}

TEST_P(Collectives, AllGatherKeepsTheShapeAndGivesEachACopy) {
  const NetworkRun run = on_nodes(n, [&](const Communicator& comm) {
    const at::Tensor all = comm.all_gather(values_of(comm.rank()).view({2, 3}));
    all.add_(comm.rank());
    comm.barrier();
    EXPECT_TRUE(close(all, everyones(n).view({n, 2, 3}) + comm.rank()));
  });
  EXPECT_EQ(run.bytes(), (n - 1) * n * kBytes);
}

TEST_P(Collectives, UnequalAllGatherTakesEmptyPieces) {
  const NetworkRun run = on_nodes(n, [&](const Communicator& comm) {
    const std::vector<at::Tensor> pieces = comm.all_gather_unequal(values_of(comm.rank(), comm.rank()));
    ASSERT_EQ(pieces.size(), n);
    for (int rank = 0; rank < n; ++rank) EXPECT_TRUE(close(pieces[rank], values_of(rank, rank)));
  });
  EXPECT_EQ(run.bytes(), (n - 1) * (4 * n * (n - 1) / 2 + 4 * n));
}

TEST_P(Collectives, Gather) {
  const NetworkRun run = on_nodes(n, [&](const Communicator& comm) {
    const at::Tensor all = comm.gather(values_of(comm.rank()), last);
    EXPECT_TRUE(comm.rank() == last ? close(all, everyones(n)) : testing::AssertionResult(!all.defined()));
  });
  EXPECT_EQ(run.bytes(), (n - 1) * kBytes);
}

TEST_P(Collectives, Scatter) {
  const NetworkRun run = on_nodes(n, [&](const Communicator& comm) {
    const at::Tensor mine = at::zeros({6});
    comm.scatter(mine, comm.rank() == last ? everyones(n) : at::Tensor(), last);
    EXPECT_TRUE(close(mine, values_of(comm.rank())));
  });
  EXPECT_EQ(run.bytes(), (n - 1) * kBytes);
}

TEST_P(Collectives, ReduceScatter) {
  const NetworkRun run = on_nodes(n, [&](const Communicator& comm) {
    const at::Tensor part = comm.reduce_scatter(values_of(comm.rank(), 6 * n).view({2 * n, 3}), Reduce::mean);
    EXPECT_TRUE(close(part, everyones(n, 6 * n).mean(0).view({n, 2, 3})[comm.rank()]));
  });
  EXPECT_EQ(run.bytes(), (n - 1) * n * kBytes);
}

TEST_P(Collectives, AllToAllChargesOnlyPiecesThatChangeNode) {
  const NetworkRun run = on_nodes(n, [&](const Communicator& comm) {
    std::vector<at::Tensor> pieces(n);
    for (int to = 0; to < n; ++to) pieces[to] = values_of(10 * comm.rank() + to, to);
    pieces = comm.all_to_all(pieces);
    for (int from = 0; from < n; ++from)
      EXPECT_TRUE(close(pieces.at(from), values_of(10 * from + comm.rank(), comm.rank())));
  });
  EXPECT_EQ(run.bytes(), (n - 1) * (4 * n * (n - 1) / 2));
}

TEST_P(Collectives, SendsAreBufferedAndKeepTheirOrderWithinATag) {
  const NetworkRun run = on_nodes(n, [&](const Communicator& comm) {
    const int before = (comm.rank() + n - 1) % n;
    const at::Tensor message = values_of(comm.rank());
    for (const int tag : {7, 0, 0}) comm.send(message.add_(1), (comm.rank() + 1) % n, tag);
    for (const auto& [tag, added] : {std::pair{0, 2}, {0, 3}, {7, 1}}) {
      EXPECT_EQ(comm.recv(message, before, tag), before);
      EXPECT_TRUE(close(message, values_of(before) + added));
    }
  });
  EXPECT_EQ(run.bytes(), n == 1 ? 0 : 3 * n * kBytes);
}

TEST_P(Collectives, AnySourceGoesByRankAndNotByArrival) {
  on_nodes(n, [&](const Communicator& comm) {
    if (comm.rank() == 0) std::this_thread::sleep_for(std::chrono::milliseconds(100));
    if (comm.rank() != last) comm.send(values_of(comm.rank()), last);
    for (int expected = 0; comm.rank() == last && expected < last; ++expected) {
      const at::Tensor message = at::zeros({6});
      EXPECT_EQ(comm.recv(message, kAnySource), expected);
      EXPECT_TRUE(close(message, values_of(expected)));
    }
  });
}

TEST_P(Collectives, AnySourceTakesTheOnlySender) {
  on_nodes(n, [&](const Communicator& comm) {
    if (comm.rank() == last) comm.send(values_of(last), 0);
    if (comm.rank() != 0) return;
    EXPECT_EQ(comm.recv(at::zeros({6}), kAnySource), last);
  });
}

TEST_P(Collectives, AnyDtypeAndEmptyTensors) {
  const NetworkRun run = on_nodes(n, [&](const Communicator& comm) {
    for (const auto dtype : {at::kByte, at::kShort, at::kLong, at::kHalf, at::kBFloat16, at::kDouble,
                             at::kBool, at::kComplexFloat}) {
      const at::Tensor ones = at::ones({3}, dtype);
      comm.all_reduce(ones);
      EXPECT_TRUE(close(ones, at::full({3}, n).to(dtype)));
    }
    const at::Tensor nothing = at::zeros({0, 3});
    comm.all_reduce(nothing);
    comm.broadcast(nothing, 0);
    comm.scatter(nothing, nothing, 0);
    EXPECT_TRUE(close(comm.all_gather(nothing), at::zeros({n, 0, 3})));
    EXPECT_TRUE(close(comm.reduce_scatter(nothing), nothing));
  });
  EXPECT_EQ(run.bytes(), 2 * (n - 1) * 3 * (1 + 2 + 8 + 2 + 2 + 8 + 1 + 8));
}

TEST_P(Collectives, NonContiguousTensorsMeetByIndexAndNotByMemory) {
  on_nodes(n, [&](const Communicator& comm) {
    const at::Tensor transposed = values_of(comm.rank(), 10).view({2, 5}).t();
    const at::Tensor mine = comm.rank() % 2 == 0 ? transposed : transposed.contiguous();
    comm.all_reduce(mine);
    EXPECT_TRUE(close(mine, everyones(n, 10).sum(0).view({2, 5}).t()));
  });
}

TEST_P(Collectives, SubgroupsCountRanksInTheirOwnOrder) {
  const NetworkRun run = on_nodes(n, [&](const Communicator& comm) {
    std::vector<int> descending;
    for (int rank = last; rank >= 0; --rank) {
      if (rank % 2 == comm.rank() % 2) descending.push_back(rank);
    }
    const Communicator half = comm.subgroup(descending);
    EXPECT_EQ(half.members(), descending);
    const at::Tensor all = everyones(n).index_select(0, at::tensor(descending));
    EXPECT_TRUE(close(half.all_gather(values_of(comm.rank())), all));
    EXPECT_TRUE(close(half.start_all_reduce(values_of(comm.rank())).wait(), all.sum(0)));
  });
  int64_t expected = 0;
  for (const int size : {n / 2, (n + 1) / 2}) expected += size == 0 ? 0 : (size - 1) * (size + 2) * kBytes;
  EXPECT_EQ(run.bytes(), expected);
}

TEST_P(Collectives, ANonBlockingCallCopiesItsInputAndShowsNothingEarly) {
  on_nodes(n, [&](const Communicator& comm) {
    const at::Tensor mine = values_of(comm.rank());
    Work first = comm.start_all_reduce(mine);
    Work second = comm.start_broadcast(mine, last);
    mine.fill_(-1);
    comm.barrier();
    comm.barrier();
    EXPECT_FALSE(first.done());
    EXPECT_TRUE(close(second.wait(), values_of(last)));
    EXPECT_TRUE(close(first.wait(), everyones(n).sum(0)));
    EXPECT_TRUE(first.done());
    EXPECT_TRUE(close(mine, at::full({6}, -1.0F)));
  });
}

TEST(Reduction, FollowsThePairwiseTreeWhoeverIsLate) {
  NEEDS_NODES(7);
  const at::Tensor x = Random({1}).normal({7, 300'001}) * Random({2}).normal({7, 1}).mul(3).exp();
  const at::Tensor tree = ((x[0] + x[1]) + (x[2] + x[3])) + ((x[4] + x[5]) + x[6]);
  ASSERT_FALSE(tree.equal(x[0] + x[1] + x[2] + x[3] + x[4] + x[5] + x[6]));
  on_nodes(7, [&](const Communicator& comm) {
    if (comm.rank() == 1) std::this_thread::sleep_for(std::chrono::milliseconds(50));
    const at::Tensor mine = x[comm.rank()].clone();
    comm.all_reduce(mine, Reduce::mean);
    EXPECT_TRUE(close(mine, tree / 7));
  });
}

// It needs about 11 GB, so `make test-large` runs it and `make test` does not.
TEST(Reduction, DISABLED_MessagesOverTwoGibibytes) {
  NEEDS_NODES(2);
  constexpr int64_t kCount = (int64_t{1} << 28U) + 3;
  const NetworkRun run = on_nodes(2, [&](const Communicator& comm) {
    const at::Tensor data = comm.rank() == 0 ? at::arange(kCount, at::kLong) : at::empty({kCount}, at::kLong);
    comm.rank() == 0 ? comm.send(data, 1) : static_cast<void>(comm.recv(data, 0));
    EXPECT_EQ(data[-1].item<int64_t>(), kCount - 1);
    EXPECT_EQ(data.sum().item<int64_t>(), kCount * (kCount - 1) / 2);
  });
  EXPECT_EQ(run.bytes(), 8 * kCount);
}

}  // namespace
}  // namespace locogym::test
