// An all-gather that is decoded once, and the all_to_all of joined pieces.

#include <atomic>

#include "harness/base/resources.hpp"
#include "harness/network/trace.hpp"
#include "locogym/fast_path.hpp"
#include "locogym/random.hpp"
#include "tests/comm/network.hpp"

namespace locogym::test {
namespace {

constexpr int kFolders = 9;

// Its result shows the order of the rows.
void fold_as_digits(const at::Tensor& messages, const at::Tensor& result) {
  result.zero_();
  for (const at::Tensor& row : messages.unbind()) result.mul_(10).add_(row);
}

at::Tensor digits_of(const Communicator& comm) { return at::tensor({comm.rank() + 1, 1}, at::kLong); }

std::vector<TraceEvent> calls_in(const std::string& trace) {
  std::vector<TraceEvent> calls;
  for (TraceReader reader(trace); !reader.at_end();) {
    if (TraceEvent event = reader.next(); !std::holds_alternative<Computed>(event))
      calls.push_back(std::move(event));
  }
  return calls;
}

class Folding : public testing::Test {
 protected:
  void SetUp() override { NEEDS_NODES(kFolders); }
};

TEST_F(Folding, GivesEveryMemberTheResultAtThePriceOfTheAllGather) {
  const NetworkRun folded = on_nodes(kFolders, [](const Communicator& comm) {
    for (int round = 0; round < 3; ++round) {
      const at::Tensor result = at::full({2}, -1, at::kLong);
      comm.all_gather_fold(digits_of(comm), result, fold_as_digits);
      EXPECT_TRUE(close(result, at::tensor({123456789, 111111111}, at::kLong)));
      result.zero_();  // which is the caller's own
    }
  });
  const NetworkRun plain = on_nodes(kFolders, [](const Communicator& comm) {
    for (int round = 0; round < 3; ++round) static_cast<void>(comm.all_gather(digits_of(comm)));
  });
  EXPECT_EQ(folded.bytes(), 3 * kFolders * (kFolders - 1) * 16);
  for (int node = 0; node < kFolders; ++node)
    EXPECT_EQ(calls_in(folded.traces[node]), calls_in(plain.traces[node]));
}

TEST_F(Folding, RunsOnceInAProcessAndIsChargedToAll) {
  constexpr int64_t kNanoseconds = 20'000'000;
  std::atomic<int> folds = 0;
  const NetworkRun run = on_nodes(kFolders, [&](const Communicator& comm) {
    const at::Tensor result = at::empty({2}, at::kLong);
    for (int checked = 0; checked < 2; ++checked)
      comm.all_gather_fold(digits_of(comm), result, fold_as_digits);
    comm.all_gather_fold(digits_of(comm), result, [&](const at::Tensor& messages, const at::Tensor& digits) {
      ++folds;
      for (const int64_t end = ThreadClock::nanoseconds() + kNanoseconds; ThreadClock::nanoseconds() < end;)
        fold_as_digits(messages, digits);
    });
  });
  EXPECT_EQ(folds, 1);
  for (const std::string& trace : run.traces) {
    int long_laps = 0;
    for (TraceReader reader(trace); !reader.at_end();) {
      const TraceEvent event = reader.next();
      const auto* computed = std::get_if<Computed>(&event);
      if (std::holds_alternative<Issued>(event)) long_laps = 0;
      long_laps +=
          computed != nullptr && !computed->in_model && computed->nanoseconds >= kNanoseconds ? 1 : 0;
    }
    EXPECT_EQ(long_laps, 1);
  }
}

TEST_F(Folding, TakesUnequalPiecesInASubgroupAndMayResizeItsResult) {
  on_nodes(kFolders, [](const Communicator& world) {
    if (world.rank() % 3 != 1) return;
    for (int round = 0; round < 2; ++round) {
      const at::Tensor result = at::empty({0});
      world.subgroup({7, 1, 4})
          .start_all_gather_unequal(at::full({world.rank() / 3}, static_cast<float>(world.rank())))
          .wait_pieces_folded(result, [](const std::vector<at::Tensor>& pieces, const at::Tensor& joined) {
            joined.resize_({3}).copy_(at::cat(pieces));
          });
      EXPECT_TRUE(close(result, at::tensor({7.F, 7.F, 4.F})));
    }
  });
}

TEST_F(Folding, OneThatDiffersBetweenMembersOrCommunicatesFailsTheRun) {
  const auto error_with = [](const std::function<void(const Communicator&, const at::Tensor&)>& fold) {
    const auto body = [&](const Communicator& comm) {
      comm.all_gather_fold(
          digits_of(comm), at::zeros({1}),
          [&](const at::Tensor& /*messages*/, const at::Tensor& result) { fold(comm, result); });
    };
    return try_on_nodes(kFolders, body).error;
  };
  EXPECT_THAT(error_with([](const Communicator& comm, const at::Tensor& /*result*/) { comm.barrier(); }),
              mentions("must not communicate"));
  EXPECT_THAT(error_with([](const Communicator& /*comm*/, const at::Tensor& result) { result.view({5}); }),
              mentions("invalid for input of size 1"));
  if (Cluster::launched_size() > 1) return;  // a process checks only its own members
  EXPECT_THAT(
      error_with([](const Communicator& comm, const at::Tensor& result) { result.fill_(comm.rank()); }),
      mentions("another result on another member", "use all_gather"));
}

TEST_F(Folding, OnlyAnAllGatherCanBeFolded) {
  const auto body = [](const Communicator& comm) {
    comm.start_all_reduce(at::ones({1})).wait_folded(at::ones({1}), fold_as_digits);
  };
  EXPECT_THAT(try_on_nodes(kFolders, body).error,
              mentions("all_reduce: wait_folded() is for start_all_gather"));
}

TEST(JoinedAllToAll, DeliversEachPieceOnBothPaths) {
  constexpr int kNodes = 37;  // more than one task's receivers
  NEEDS_NODES(kNodes);
  const auto piece = [](int from, int to) {
    return at::arange(Random({static_cast<uint64_t>(from * kNodes + to)}).below(4), at::kShort) +
           (from * 100 + to);
  };
  for (const bool is_plain : {false, true}) {
    on_nodes(kNodes, [&](const Communicator& comm) {
      std::optional<PlainPathGuard> plain;
      if (is_plain) plain.emplace();
      std::vector<at::Tensor> sent(kNodes);
      for (int to = 0; to < kNodes; ++to) sent[to] = piece(comm.rank(), to);
      const JoinedPieces received = comm.all_to_all_joined(JoinedPieces::of(sent));
      ASSERT_EQ(received.count(), kNodes);
      for (int from = 0; from < kNodes; ++from)
        EXPECT_TRUE(close(received.piece(from), piece(from, comm.rank())));
    });
  }
}

TEST(JoinedAllToAll, RefusesStartsThatDoNotCutItsValues) {
  NEEDS_NODES(2);
  for (const auto& starts : std::vector<std::vector<int64_t>>{{}, {0, 4}, {1, 2, 4}, {0, 5, 4}, {0, 2, 5}}) {
    const auto body = [&](const Communicator& comm) {
      static_cast<void>(comm.all_to_all_joined({at::ones({4}), starts}));
    };
    EXPECT_THAT(try_on_nodes(2, body).error, mentions("2 members need 3 starts", "the 4 values"));
  }
}

}  // namespace
}  // namespace locogym::test
