// Calls that do not fit together end the run, and say what each node was doing.

#include "harness/comm/scheduler.hpp"
#include "harness/network/trace.hpp"
#include "tests/comm/network.hpp"

namespace locogym::test {
namespace {

class Mistakes : public testing::Test {
 protected:
  void SetUp() override { NEEDS_NODES(4); }

  // The error when node 3 does `odd` and the others do `usual`.
  static std::string error_when(const std::function<void(const Communicator&)>& usual,
                                const std::function<void(const Communicator&)>& odd) {
    return try_on_nodes(4, [&](const Communicator& comm) { (comm.rank() == 3 ? odd : usual)(comm); }).error;
  }
  static void sum_of_four(const Communicator& comm) { comm.all_reduce(at::ones({4})); }
  static void nothing(const Communicator& /*comm*/) {}
};

TEST_F(Mistakes, DifferentCalls) {
  const std::string usual = "nodes 0-2: waiting for all_reduce(sum) of 4 Float";
  EXPECT_THAT(error_when(sum_of_four, [](const auto& comm) { comm.all_reduce(at::ones({5})); }),
              mentions("mismatched", usual, "node 3: waiting for all_reduce(sum) of 5 Float"));
  EXPECT_THAT(error_when(sum_of_four, [](const auto& comm) { comm.all_reduce(at::ones({4}, at::kInt)); }),
              mentions(usual, "of 4 Int"));
  EXPECT_THAT(error_when(sum_of_four, [](const auto& comm) { comm.all_reduce(at::ones({4}), Reduce::max); }),
              mentions(usual, "all_reduce(max)"));
  EXPECT_THAT(error_when(sum_of_four, [](const auto& comm) { comm.barrier(); }),
              mentions(usual, "node 3: waiting for barrier"));
  EXPECT_THAT(error_when([](const auto& comm) { comm.broadcast(at::ones({4}), 0); },
                         [](const auto& comm) { comm.broadcast(at::ones({4}), 3); }),
              mentions("from node 0", "from node 3"));
}

TEST_F(Mistakes, ACallThatOthersNeverMake) {
  EXPECT_THAT(error_when(nothing, sum_of_four), mentions("no node can go on", "nodes 0-2: done with the step",
                                                         "node 3: waiting for all_reduce(sum) of 4 Float"));
  EXPECT_THAT(error_when(nothing, [](const auto& comm) { static_cast<void>(comm.start_barrier()); }),
              mentions("left unfinished", "node 3: started barrier"));
}

TEST_F(Mistakes, ReceivesThatNothingMeets) {
  EXPECT_THAT(error_when([](const auto& comm) { comm.send(at::ones({4}), 3, 1); },
                         [](const auto& comm) { comm.recv(at::ones({4}), kAnySource, 2); }),
              mentions("node 3: waiting for recv of 4 Float from any node with tag 2"));
  EXPECT_THAT(error_when([](const auto& comm) { comm.send(at::ones({4}), 3); },
                         [](const auto& comm) { comm.recv(at::ones({2}), 1); }),
              mentions("node 1: send of 4 Float to node 3", "recv of 2 Float"));
}

TEST_F(Mistakes, AnErrorInOneNodeFreesTheOthers) {
  EXPECT_THAT(error_when(sum_of_four, [](const auto&) { throw std::runtime_error("broken"); }),
              mentions("broken"));
}

TEST_F(Mistakes, BadArgumentsAreRefusedBeforeAnythingIsSent) {
  const NetworkRun run = on_nodes(4, [](const Communicator& comm) {
    EXPECT_THAT(error_of([&] { comm.broadcast(at::ones({1}), 4); }), mentions("rank 4 is outside 0 to 3"));
    EXPECT_THAT(error_of([&] { comm.all_reduce({}); }), mentions("undefined"));
    EXPECT_THAT(error_of([&] { comm.all_reduce(at::ones({1}), Reduce::bit_or); }), mentions("need integers"));
    EXPECT_THAT(error_of([&] { static_cast<void>(comm.reduce_scatter(at::ones({6}))); }),
                mentions("6 does not cut into 4"));
    EXPECT_THAT(error_of([&] { static_cast<void>(comm.all_to_all({at::ones({1})})); }),
                mentions("1 pieces for 4"));
    EXPECT_THAT(error_of([&] { static_cast<void>(comm.subgroup({0, 0})); }), mentions("repeated"));
    EXPECT_THAT(error_of([&] { static_cast<void>(comm.subgroup({})); }), mentions("no member"));
    EXPECT_THAT(error_of([&] { Work().wait(); }), mentions("no call was started"));
  });
  EXPECT_EQ(run.bytes(), 0);
}

TEST(Trace, SaysWhereCallsWereIssuedAndAwaited) {
  NEEDS_NODES(4);
  using namespace results;
  const NetworkRun run = on_nodes(4, [](const Communicator& comm) {
    Work early = comm.start_all_reduce(at::ones({5}));
    if (comm.rank() == 0) comm.subgroup({3, 0}).send(at::ones({2}), 0);
    if (comm.rank() == 3) comm.subgroup({3, 0}).recv(at::ones({2}), kAnySource);
    early.wait();
  });
  std::vector<TraceEvent> calls;
  for (TraceReader reader(run.traces[3]); !reader.at_end();) {
    if (TraceEvent event = reader.next(); !std::holds_alternative<Computed>(event)) calls.push_back(event);
  }
  EXPECT_EQ(calls, (std::vector<TraceEvent>{Issued{{Operation::all_reduce, 4, 3, 0, 20}, {}},
                                            Issued{{Operation::recv, 2, 0, -1, 8}, {3, 0}}, Awaited{1, 0, 1},
                                            Awaited{0}}));
}

// The transport asks from the moment that it exists, which may be long before the nodes start.
TEST(Stalls, NodesThatHaveNotStartedAreNotStuck) {
  EXPECT_FALSE(Scheduler({0, 2}, 1, [] {}).is_stalled());
}

}  // namespace
}  // namespace locogym::test
