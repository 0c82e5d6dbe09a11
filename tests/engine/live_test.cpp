// The live clock against times worked out by hand. Steps take 1 s, and links carry 100 bytes a second.

#include "locogym/live.hpp"

#include <fmt/format.h>

#include "harness/live/live_clock.hpp"
#include "harness/network/topology.hpp"
#include "locogym/groups.hpp"
#include "tests/engine/toy.hpp"
#include "tests/support/tensors.hpp"

namespace locogym::test {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;
using testing::HasSubstr;

struct Fleet {
  int nodes = 2;
  int64_t steps = 1;
  std::string topology = "{}";  // over the defaults
  std::optional<double> duration{};
  int cores = 2;
  int64_t seed = 0;
  int64_t eval_every = 0;
};

Heard run_fleet(const Fleet& fleet, const std::function<std::shared_ptr<Strategy>()>& create) {
  Json topology{{"bandwidth", "100B/s"}, {"step", "1s"}};
  topology.update(Json::parse(fleet.topology));
  LivePlan live{network_from(topology, "test"), fleet.duration, !fleet.duration};
  live.fit(fleet.nodes, 0);
  Heard heard;
  heard.result = train({.nodes = fleet.nodes,
                        .steps = fleet.steps,
                        .seed = fleet.seed,
                        .eval_every = fleet.eval_every,
                        .cores = fleet.cores,
                        .timeout_seconds = 60,
                        .wants_mean = true,
                        .pacing = live_clock(live, fleet.nodes)},
                       std::make_shared<Toy>(), in_process(create), heard);
  return heard;
}

Heard run_script(const Fleet& fleet, const std::function<void(Node&)>& step) {
  return run_fleet(fleet, [&] { return std::make_shared<Scripted>(step); });
}

// What a node has logged under a name, in order.
std::vector<double> logged(const Heard& heard, int node, const std::string& name) {
  EXPECT_EQ(heard.result.outcome.status, results::Status::finished) << heard.result.outcome.message;
  std::vector<double> values;
  for (const results::StepRecord& record : heard.steps) {
    for (const results::CurvePoint& point : record.nodes[node].curves) {
      if (point.name == name) values.push_back(point.value);
    }
  }
  return values;
}

auto are(const std::vector<double>& values) { return testing::Pointwise(DoubleNear(1e-9), values); }
const results::LiveProgress& end_of(const Heard& heard) { return *heard.steps.back().live; }
at::Tensor bytes(int64_t count) { return at::zeros({count}, at::kByte); }

// Weights 13, gradients 13 and one buffer in fp32, and one counter.
constexpr int64_t kCopyBytes = 27 * 4 + 8;

TEST(LiveTime, AReceiveFromAnySourceTakesTheFirstToArriveAndTiesGoToTheLower) {
  const Heard heard = run_script(
      {.nodes = 5, .topology = R"({"nodes": {"1": {"slowdown": 4}, "2": {"slowdown": 3}}})"}, [](Node& node) {
        if (node.rank() > 0) return node.comm().send(bytes(10), 0);
        for (int i = 0; i < 4; ++i) {
          node.log("source", node.comm().recv(bytes(10), kAnySource));
          node.log("at", node.now());
        }
      });
  EXPECT_THAT(logged(heard, 0, "source"), are({3, 4, 2, 1}));
  EXPECT_THAT(logged(heard, 0, "at"), are({1.2, 1.2, 3.1, 4.1}));
}

TEST(LiveTime, ANamedReceiveClaimsItsMessageAndDoesNotOvertakeOneFromAnySource) {
  const Heard heard = run_script({.nodes = 3}, [](Node& node) {
    const Communicator& comm = node.comm();
    if (node.rank() == 1) {  // the two share the link, and are there at 3 s
      comm.send(bytes(100) + 1, 0);
      comm.send(bytes(100) + 2, 0);
    } else if (node.rank() == 2) {  // at 5 s and 7 s
      node.sleep(3);
      comm.send(bytes(100) + 3, 0);
      node.sleep(2);
      comm.send(bytes(100) + 4, 0);
    } else {
      std::vector<Work> receives;
      for (const int source : {1, kAnySource, kAnySource, 2})
        receives.push_back(comm.start_recv(bytes(100), source));
      for (Work& receive : receives) {
        node.log("value", receive.wait()[0].item<double>());
        node.log("at", node.now());
      }
    }
  });
  EXPECT_THAT(logged(heard, 0, "value"), are({1, 2, 3, 4}));
  EXPECT_THAT(logged(heard, 0, "at"), are({3, 3, 5, 7}));
}

TEST(LiveTime, ACrowdSharesItsReceiversLink) {
  // Node r sends r bytes. When it is done, each of the others has sent as many or is done too.
  constexpr int kSenders = 80;
  const Heard heard = run_script({.nodes = kSenders + 1}, [](Node& node) {
    if (node.rank() > 0) return node.comm().send(bytes(node.rank()), 0);
    for (int sender = 1; sender <= kSenders; ++sender) {
      node.comm().recv(bytes(sender), kAnySource);
      node.log("at", node.now());
    }
  });
  std::vector<double> expected;
  for (int r = 1; r <= kSenders; ++r) expected.push_back(1 + (r * (r + 1) / 2.0 + r * (kSenders - r)) / 100);
  EXPECT_THAT(logged(heard, 0, "at"), are(expected));
}

TEST(LiveTime, AFailureHidesNoDeadlockInALargeFleet) {
  const Heard heard = run_script(
      {.nodes = 200, .steps = 5, .topology = R"({"events": [{"at": "1.5s", "node": 0, "do": "fail"}]})"},
      [](Node& node) {
        try {
          if (node.rank() < 2) node.comm().recv(bytes(1), 1 - node.rank());
        } catch (const PeerLost&) {
          node.log("freed", 1);
        }
      });
  EXPECT_THAT(heard.result.outcome.message, HasSubstr("deadlock at 1 s"));
}

TEST(LiveTime, DoneTellsTheTruthAndADeadlineLosesNoMessage) {
  const Heard heard = run_script({.topology = R"({"latency": "1s"})"}, [](Node& node) {
    if (node.rank() == 1) {
      node.comm().send(bytes(100) + 7, 0, 1);  // the two share the link, and are there at 4 s
      node.comm().send(bytes(100), 0, 2);
      return;
    }
    const at::Tensor message = bytes(100);
    const Work other = node.comm().start_recv(message, 1, 2);
    const auto note = [&](bool answer) { node.log(answer ? "yes" : "no", node.now()); };
    note(node.comm().recv_until(message, 1, 2, 1).has_value());
    note(other.wait_until(3));
    node.sleep(0.5);
    note(other.done());
    node.sleep(0.5);
    note(other.done());
    note(node.comm().recv_until(message, 1, 0, 1).has_value());
    node.log("value", message[0].item<double>());
  });
  EXPECT_THAT(logged(heard, 0, "no"), are({2, 3, 3.5}));
  EXPECT_THAT(logged(heard, 0, "yes"), are({4, 4}));
  EXPECT_THAT(logged(heard, 0, "value"), are({7}));
}

TEST(LiveTime, ASlowdownStretchesTheRestOfAPassAndABandwidthTheRestOfATransfer) {
  const Heard heard =
      run_script({.topology = R"({"events": [{"at": "0.5s", "node": 0, "do": "slow", "slowdown": 3},
      {"at": "3s", "node": 1, "do": "bandwidth", "bandwidth": "25B/s"}]})"},
                 [](Node& node) {
                   node.log("at", node.now());
                   node.rank() == 0 ? node.comm().send(bytes(200), 1)
                                    : static_cast<void>(node.comm().recv(bytes(200), 0));
                 });
  EXPECT_THAT(logged(heard, 0, "at"), are({2}));
  EXPECT_NEAR(end_of(heard).sim_seconds, 3 + 100.0 / 25, 1e-9);
}

TEST(LiveTime, JitterAndChurnHaveTheStatedMeans) {
  const Heard jittered = run_script({.nodes = 1, .steps = 2000, .topology = R"({"jitter": 0.3})"},
                                    [](Node& node) { node.log("at", node.now()); });
  const at::Tensor steps = at::tensor(logged(jittered, 0, "at")).diff();
  EXPECT_NEAR(steps.mean().item<double>(), 1, 0.02);
  EXPECT_NEAR(steps.std().item<double>(), 0.3, 0.02);

  const Heard churned = run_script(
      {.nodes = 20,
       .topology =
           R"({"step": "10s", "bandwidth": "1Gbit", "failure_timeout": "0s", "churn": {"mttf": "90s", "mttr": "30s"}})",
       .duration = 3000},
      [](Node& /*node*/) {});
  double down = 0;
  double failures = 0;
  for (const results::StepRecord& record : churned.steps) {
    for (const results::Span& span : record.live->spans) {
      if (span.activity != results::Activity::down) continue;
      down += span.end - span.start;
      ++failures;
    }
  }
  EXPECT_NEAR(down / (20 * 3000), 0.25, 0.04);
  EXPECT_NEAR(failures, 20 * 3000 / 120.0, 60);
}

TEST(LiveFailure, SurvivorsWaitOnceAndThenAverageAmongThemselves) {
  const Heard heard = run_script(
      {.nodes = 3,
       .steps = 3,
       .topology =
           R"({"bandwidth": "1000Tbit", "failure_timeout": "5s", "events": [{"at": "1.5s", "node": 0, "do": "fail"}]})"},
      [](Node& node) {
        const at::Tensor value = at::scalar_tensor(10 * node.rank());
        node.log("rows", static_cast<double>(node.comm().all_gather(value).size(0)));
        node.comm().all_reduce(value, Reduce::mean);
        node.log("mean", value.item<double>());
        node.log("first", node.comm().took_part().front());
        node.log("up", static_cast<double>(node.nodes_up().size()));
        node.log("at", node.now());
      });
  EXPECT_THAT(logged(heard, 2, "mean"), are({10, 15, 15}));
  EXPECT_THAT(logged(heard, 2, "rows"), are({3, 2, 2}));
  EXPECT_THAT(logged(heard, 2, "up"), are({3, 2, 2}));
  EXPECT_THAT(logged(heard, 2, "first"), are({0, 1, 1}));
  EXPECT_THAT(logged(heard, 2, "at"), are({1, 6.5, 7.5}));
  EXPECT_THAT(end_of(heard).steps_by_node, ElementsAre(1, 3, 3));
  EXPECT_NEAR(end_of(heard).goodput, 7 / (3 * 7.5), 1e-9);
  EXPECT_EQ(heard.evaluation.nodes_up, 2);
}

// 300 bytes among three take 4 s, and among two 3 s.
TEST(LiveFailure, ACollectiveThatIsBrokenOffIsChargedInPartAndMadeAgain) {
  const Heard heard =
      run_script({.nodes = 3, .topology = R"({"events": [{"at": "2s", "node": 1, "do": "fail"}]})"},
                 [](Node& node) { node.comm().all_reduce(bytes(300)); });
  EXPECT_NEAR(end_of(heard).sim_seconds, 2 + 1 + 3, 1e-9);
  EXPECT_EQ(heard.steps.back().wire_bytes(), 1200 / 4 + 600);
}

TEST(LiveFailure, ACallThatNeedsTheAbsentThrowsOnAllAndUncaughtFailsTheRun) {
  const Fleet fleet{.nodes = 3, .topology = R"({"events": [{"at": "0.5s", "node": 1, "do": "fail"}]})"};
  const Heard heard = run_script(fleet, [](Node& node) {
    const Communicator& comm = node.comm();
    const at::Tensor three = at::ones({3});
    const std::vector<std::function<void()>> calls{
        [&] { comm.broadcast(three, 1); },
        [&] { comm.reduce(three, 1); },
        [&] { static_cast<void>(comm.gather(three, 1)); },
        [&] { comm.scatter(at::ones({1}), three, 0); },
        [&] { static_cast<void>(comm.reduce_scatter(three)); },
        [&] { static_cast<void>(comm.all_to_all({three, three, three})); },
        [&] { comm.recv(three, 1); },
        [&] { comm.send(three, 1); },
        [&] { comm.broadcast(three, 2); }};
    for (const auto& call : calls) {
      try {
        call();
        node.log("absent", -1);
      } catch (const PeerLost& loss) {
        node.log("absent", loss.absent().at(0));
      }
    }
  });
  for (const int node : {0, 2})
    EXPECT_THAT(logged(heard, node, "absent"), are({1, 1, 1, 1, 1, 1, 1, -1, -1}));
  EXPECT_EQ(heard.steps.back().wire_bytes(), 12);

  const Heard careless = run_script(fleet, [](Node& node) { node.comm().broadcast(bytes(1), 1); });
  EXPECT_EQ(careless.result.outcome.status, results::Status::failed);
  EXPECT_THAT(careless.result.outcome.message,
              HasSubstr("at step 0, at 1.5 s: broadcast of 1 Byte from node 1 needs node 1, which is down"));
}

TEST(LiveReturn, ANodeGetsItsPeersStateAndStepAndPaysForThem) {
  const Heard heard = run_script(
      {.steps = 8,
       .topology =
           R"({"events": [{"at": "1.5s", "node": 0, "do": "fail"}, {"at": "3.5s", "node": 0, "do": "join"}]})"},
      [](Node& node) {
        node.log("sum", static_cast<double>(node.counter("sum") += node.rank() == 0 ? 1 : 100));
        node.log("step", static_cast<double>(node.local_step()));
        node.log("at", node.now());
      });
  const double copied = 4 + (kCopyBytes + 8) / 100.0;
  EXPECT_THAT(logged(heard, 0, "sum"), are({1, 401, 402, 403, 404}));
  EXPECT_THAT(logged(heard, 0, "step"), are({0, 4, 5, 6, 7}));
  EXPECT_THAT(logged(heard, 0, "at"), are({1, copied + 1, copied + 2, copied + 3, copied + 4}));
  EXPECT_EQ(heard.steps.back().wire_bytes(), kCopyBytes + 8);
  EXPECT_NEAR(end_of(heard).down_seconds, (copied - 1.5) / 2, 1e-9);
}

// Node 0 has been waiting in the barrier since 4 s.
TEST(LiveReturn, ItJoinsARoundThatOthersAreWaitingInUnlessThatIsOfASmallerGroup) {
  const auto first_step = [](int group_size) {
    const Fleet fleet{
        .nodes = 3, .steps = 6, .topology = R"({"bandwidth": "1Gbit", "nodes": {"1": {"slowdown": 3}},
        "events": [{"at": "0s", "node": 2, "do": "fail"}, {"at": "5s", "node": 2, "do": "join"}]})"};
    const Heard heard = run_script(fleet, [&](Node& node) {
      node.log("step", static_cast<double>(node.local_step()));
      if (node.local_step() == 3 && node.rank() < group_size)
        (group_size == 3 ? node.comm() : node.comm().subgroup({0, 1})).barrier();
    });
    return logged(heard, 2, "step").at(0);
  };
  EXPECT_EQ(first_step(3), 2);
  EXPECT_EQ(first_step(2), 4);
}

// Node 2 returns at step 2, and is waiting there before slow node 1 has ended step 0.
TEST(LiveReturn, InASmallerGroupItsCallsMeetThoseOfTheSameStep) {
  const Fleet fleet{
      .nodes = 3, .steps = 3, .topology = R"({"bandwidth": "1Gbit", "nodes": {"1": {"slowdown": 9}},
      "events": [{"at": "0s", "node": 2, "do": "fail"}, {"at": "1.5s", "node": 2, "do": "join"}]})"};
  const Heard heard = run_script(fleet, [](Node& node) {
    const at::Tensor sum = at::scalar_tensor(node.local_step() + 1);
    if (node.rank() > 0) node.comm().subgroup({1, 2}).all_reduce(sum);
    node.log("sum", sum.item<double>());
  });
  EXPECT_THAT(logged(heard, 1, "sum"), are({1, 2, 3 + 3}));
  EXPECT_THAT(logged(heard, 2, "sum"), are({3 + 3}));
}

TEST(LiveReturn, TheResultOfACallThatItWasNotInIsSentToIt) {
  const Heard heard = run_script(
      {.nodes = 3,
       .steps = 4,
       .topology =
           R"({"failure_timeout": "0s", "events": [{"at": "0s", "node": 2, "do": "fail"}, {"at": "1.5s", "node": 2, "do": "join"}]})"},
      [](Node& node) {
        Work& call = node.pending("call");
        if (node.local_step() == 1) call = node.comm().start_all_reduce(bytes(500) + node.rank() + 1);
        if (node.local_step() != 2) return;
        node.log("sum", call.wait()[0].item<double>());
        node.log("at", node.now());
      });
  EXPECT_THAT(logged(heard, 2, "sum"), are({3}));
  // Node 0 sends the copy, its part of the all-reduce and then the result, all from 2 s on.
  EXPECT_THAT(logged(heard, 2, "at"), are({2 + (kCopyBytes + 500 + 500) / 100.0}));
  EXPECT_EQ(heard.steps.back().wire_bytes(), kCopyBytes + 1000 + 500);
}

// Node 2 has node 0's copy by 5 s, and is still owed the sum when node 0 fails at 6.5 s.
TEST(LiveReturn, IfItsPeerFailsOwingAResultItReturnsAnewOrElseKeepsItsCopy) {
  const auto run = [](const char* failure_of_node1) {
    const std::string topology = fmt::format(
        R"({{"failure_timeout": "0s", "events": [{{"at": "0s", "node": 2, "do": "fail"}},
        {{"at": "1.5s", "node": 2, "do": "join"}}, {{"at": "6.5s", "node": 0, "do": "fail"}},
        {{"at": "{}", "node": 1, "do": "fail"}}]}})",
        failure_of_node1);
    return run_script({.nodes = 3, .steps = 20, .topology = topology}, [](Node& node) {
      Work& call = node.pending("call");
      if (node.local_step() < 12) node.log("step", static_cast<double>(node.local_step()));
      if (node.local_step() == 1) call = node.comm().start_all_reduce(bytes(900) + node.rank() + 1);
      try {
        if (node.local_step() == 9) node.log("sum", call.wait()[0].item<double>());
      } catch (const PeerLost& loss) {
        node.log("lost", loss.absent().at(0));
      }
    });
  };
  const Heard anew = run("99s");
  EXPECT_THAT(logged(anew, 2, "step"), are({2, 3, 7, 8, 9, 10, 11}));
  EXPECT_THAT(logged(anew, 2, "sum"), are({2}));
  const Heard alone = run("6.4s");
  EXPECT_THAT(logged(alone, 2, "step"), are({2, 3, 4, 5, 6, 7, 8, 9, 10, 11}));
  EXPECT_THAT(logged(alone, 2, "lost"), are({0}));
}

TEST(LiveReturn, IfItsPeerFailsInMidCopyAnotherSendsOne) {
  const Heard heard = run_script(
      {.nodes = 3,
       .steps = 9,
       .topology =
           R"({"events": [{"at": "0s", "node": 2, "do": "fail"}, {"at": "1.5s", "node": 2, "do": "join"}, {"at": "2.5s", "node": 0, "do": "fail"}]})"},
      [](Node& node) { node.log("step", static_cast<double>(node.local_step())); });
  EXPECT_THAT(logged(heard, 2, "step"), are({4, 5, 6, 7, 8}));
  EXPECT_EQ(heard.steps.back().wire_bytes(), 50 + kCopyBytes);
}

class Introduced final : public Strategy {
 public:
  void init_node(Node& node) override {
    node.comm().all_reduce(sum_ += node.rank());
    ranks_ = node.comm().all_gather(at::scalar_tensor(node.rank()));
  }
  void step(Node& node) override { node.log("known", (sum_ + 10 * ranks_.sum()).item<double>()); }

 private:
  at::Tensor sum_ = at::ones({1});
  at::Tensor ranks_;
};

TEST(LiveReturn, ItsInitNodeSendsNothingAndHearsWhatItHeardAtTheStart) {
  const Heard heard = run_fleet(
      {.steps = 6,
       .topology =
           R"({"events": [{"at": "0s", "node": 1, "do": "fail"}, {"at": "3.5s", "node": 1, "do": "join"}]})"},
      [] { return std::make_shared<Introduced>(); });
  EXPECT_THAT(logged(heard, 1, "known"), are({13, 13}));
  EXPECT_EQ(heard.steps.back().wire_bytes(), 8 + 8 + kCopyBytes);
}

// It sends in two parts, a second apart.
class InTwoParts final : public Strategy, public Server, public Rejoiner {
 public:
  void step(Node& node) override {
    node.comm().send(bytes(0), node.server());
    node.sleep(1);
    node.comm().send(bytes(0), node.server());
  }
  void rejoin(Node& node) override { node.log("rejoined", node.now()); }
  void serve(Node& server) override {
    try {
      server.comm().recv(bytes(0), server.comm().recv(bytes(0), kAnySource));
      server.log("whole", server.now());
    } catch (const PeerLost&) {
      server.log("lost", server.now());
    }
  }
};

TEST(LiveReturn, OthersLearnOfAFailureEvenIfTheNodeIsBackBeforeThat) {
  const Fleet fleet{.nodes = 1,
                    .topology = R"({"events": [{"at": "1.5s", "node": 0, "do": "fail"},
      {"at": "1.6s", "node": 0, "do": "join"}]})",
                    .duration = 5};
  const Heard heard = run_fleet(fleet, [] { return std::make_shared<InTwoParts>(); });
  EXPECT_THAT(logged(heard, 0, "rejoined"), are({2.5}));
  EXPECT_THAT(logged(heard, 1, "lost"), are({2.5}));
  EXPECT_THAT(logged(heard, 1, "whole"), are({4.5}));
}

TEST(LiveEnd, WhatCannotGoOnEndsWithItsCause) {
  const auto cause = [](const Fleet& fleet, const std::function<void(Node&)>& step) {
    const results::Outcome outcome = run_script(fleet, step).result.outcome;
    EXPECT_EQ(outcome.status, results::Status::failed);
    return outcome.message;
  };
  const auto listens = [](Node& node) { node.comm().recv(bytes(1), 1 - node.rank()); };
  EXPECT_THAT(
      cause({.topology = R"({"churn": {"mttf": "1e6s", "mttr": "1s"}})", .duration = 1e9}, listens),
      HasSubstr(
          "deadlock at 1 s: no node can go on (node 0: waiting for recv of 1 Byte from node 1; node 1:"));
  const auto polls = [](double pause) {
    return [pause](Node& node) {
      const Work never = node.comm().start_recv(bytes(1), kAnySource);
      while (!never.done()) node.sleep(pause);
    };
  };
  EXPECT_THAT(cause({.nodes = 1}, polls(0)), HasSubstr("deadlock at 1 s: node 0 has polled"));
  EXPECT_THAT(cause({.nodes = 1}, polls(1)), HasSubstr("nothing but sleeping and polling"));
  EXPECT_THAT(
      cause(
          {.steps = 9,
           .topology =
               R"({"events": [{"at": "1s", "node": 0, "do": "fail"}, {"at": "2.5s", "node": 1, "do": "fail"}]})"},
          [](Node& /*node*/) {}),
      HasSubstr("all nodes are down for good at 2.5 s"));
  EXPECT_THAT(
      cause({}, [](Node& node) { node.comm().barrier(), node.comm().all_reduce(bytes(1 + node.rank())); }),
      HasSubstr("mismatched collectives"));
  EXPECT_THAT(cause({},
                    [](Node& node) {
                      if (node.rank() == 0) static_cast<void>(node.comm().start_barrier());
                    }),
              HasSubstr("left unfinished"));
  EXPECT_THAT(cause({}, [](Node& node) { node.comm().send(bytes(1), node.server()); }),
              HasSubstr("which the strategy does not have"));
}

TEST(LiveEnd, NodesThatWaitForOneAnotherEndTheRunThoughOthersGoOn) {
  for (const double duration : {1.5, 1e9}) {
    const Heard heard = run_script({.nodes = 4, .duration = duration}, [](Node& node) {
      const Communicator& comm = node.comm();
      if (node.rank() == 0) comm.recv(bytes(1), 1);
      if (node.rank() == 1) comm.without({2, 3}).barrier();
      if (node.rank() == 2) comm.recv(bytes(2), 0);
    });
    EXPECT_EQ(heard.result.outcome.status, results::Status::failed);
    EXPECT_THAT(
        heard.result.outcome.message,
        testing::MatchesRegex("deadlock at 1 s: some wait for one another .node 0: waiting for recv of 1 "
                              "Byte from node 1; node 1: waiting for barrier[^;]*; node 2: [^;]*"));
    EXPECT_LT(end_of(heard).sim_seconds, 20);
  }
}

TEST(LiveEnd, WaitingForOneAnotherIsNoDeadlockWhileSomethingCanEndIt) {
  // Node 2 steps on, and so the search is made many times.
  const auto ends_at = [](const std::function<void(Node&)>& second) {
    const Heard heard = run_script({.nodes = 3, .duration = 60}, [&](Node& node) {
      if (node.rank() == 2 && node.local_step() == 39) node.comm().send(bytes(0), 1);
      if (node.rank() == 2 || node.local_step() > 0) return;
      if (node.rank() == 1) {
        second(node);
        return node.comm().send(bytes(0), 0);
      }
      node.comm().send(bytes(3000), 1, /*tag=*/7);
      node.comm().recv(bytes(0), 1);
      node.log("at", node.now());
    });
    return logged(heard, 0, "at");
  };
  EXPECT_THAT(ends_at([](Node& node) { node.comm().recv(bytes(3000), 0, 7); }), are({31}));
  EXPECT_THAT(ends_at([](Node& node) { static_cast<void>(node.comm().recv_until(bytes(0), 0, 50)); }),
              are({50}));
  EXPECT_THAT(ends_at([](Node& node) { node.comm().recv(bytes(0), 2); }), are({40}));
  EXPECT_THAT(ends_at([](Node& node) { node.comm().recv(bytes(0), kAnySource); }), are({40}));
  EXPECT_THAT(ends_at([](Node& node) {
                const std::array either{node.comm().start_recv(bytes(0), 0),
                                        node.comm().start_recv(bytes(0), 2)};
                static_cast<void>(wait_any(either));
              }),
              are({40}));
}

TEST(LiveEnd, AnEvaluationSeesTheLastWholeStepOfEachNodeThatIsUp) {
  // Toy's loss is w + 100·mean + 0.25, and `mean` is 5 on node 0 and −5 on node 1.
  const Heard heard = run_script({.steps = 4,
                                  .topology = R"({"events": [{"at": "3.5s", "node": 0, "do": "fail"}]})",
                                  .duration = 4,
                                  .eval_every = 1},
                                 [](Node& node) {
                                   const at::Tensor w = node.parameters()[0].value;
                                   w.fill_(-1000);
                                   node.sleep(0.75);
                                   w.fill_(node.local_step() + 1);
                                 });
  std::vector<double> losses;
  losses.reserve(heard.evaluations.size());
  for (const results::Evaluation& evaluation : heard.evaluations)
    losses.push_back(evaluation.mean.loss - 0.25);
  EXPECT_THAT(losses, are({0, 0, 1, 1, 2 - 500}));
}

// Each node reports to its region's server, which tells the main one, which counts.
class Census final : public Strategy, public Server {
 public:
  [[nodiscard]] bool serves_regions() const override { return true; }
  void step(Node& node) override { node.comm().send(bytes(100), node.regional_server()); }
  void serve(Node& server) override {
    server.log("source", server.comm().recv(bytes(100), kAnySource));
    server.log("at", server.now());
    if (server.rank() != server.server()) return server.comm().send(bytes(100), server.server());
    server.score(server.flat_parameters().add_(1));
  }
};

TEST(LiveServers, RankAfterTheNodesHaveTheirOwnLinksAndNameWhatIsScored) {
  const Heard heard = run_fleet(
      {.nodes = 3,
       .topology =
           R"({"step": "10s", "latency": "2s", "regions": {"a": {"nodes": [0, 1], "latency": "0s"}}, "servers": {"region": "a", "bandwidth": "1000B/s"}})",
       .duration = 19},
      [] { return std::make_shared<Census>(); });
  EXPECT_THAT(logged(heard, 4, "source"), are({0, 1}));
  EXPECT_THAT(logged(heard, 4, "at"), are({11, 11}));  // each at its own link's rate
  EXPECT_THAT(logged(heard, 5, "at"), are({13}));
  EXPECT_THAT(logged(heard, 3, "source"), are({4, 4, 5}));
  EXPECT_THAT(logged(heard, 3, "at"), are({12, 12, 16}));
  EXPECT_EQ(heard.result.mean->parameters[0].item<float>(), 3);
  EXPECT_EQ(heard.evaluation.merge_bytes, 0);
  EXPECT_THAT(end_of(heard).steps_by_node, ElementsAre(1, 1, 1));
}

// `unused` changes only by what all members of a collective get alike, and `w` by all the rest.
void take_random_step(const std::vector<int>& kinds, Node& node) {
  const Communicator& comm = node.comm();
  const at::Tensor own = node.parameters()[0].value.add_(node.random().uniform({2}));
  const at::Tensor common = node.parameters()[1].value;
  const int nodes = node.num_nodes();
  for (int64_t calls = node.shared_random().below(4); calls > 0; --calls) {
    const auto root = static_cast<int>(node.shared_random().below(nodes));
    const int next = (node.rank() + root) % nodes;
    const int last = (node.rank() + nodes - root) % nodes;
    const auto tag = static_cast<int>(1 + 4 * node.local_step() + calls);
    Work& late = node.pending("late");
    const at::Tensor value = own.clone();
    try {
      switch (kinds[node.shared_random().below(std::ssize(kinds))]) {
        case 0:
          comm.all_reduce(value, Reduce::mean);
          common.add_(value.sum());
          break;
        case 1:
          if (late.pending()) common.add_(late.wait().mean());
          late = comm.start_all_gather(own);
          break;
        case 2:
          comm.broadcast(value, root);
          common.add_(value.sum());
          break;
        case 3:
          random_group(node, 2 + root % 2).all_reduce(own, Reduce::mean);
          break;
        case 4:
          if (node.is_in_step(next)) comm.send(own, next, tag);
          if (node.is_in_step(last)) own.lerp_(comm.start_recv(own, last, tag).wait(), 0.5);
          break;
        default:
          comm.send(own, next);
          while (comm.recv_until(value, kAnySource, node.now() + 0.3)) own.lerp_(value, 0.5);
      }
    } catch (const PeerLost&) {
      own.neg_();
    }
  }
}

TEST(LiveProperties, RandomProgramsUnderChurnEndAndGiveTheSameBitsOnAnyCores) {
  int64_t returns = 0;
  for (int seed = 0; seed < 100; ++seed) {
    SCOPED_TRACE(seed);
    Random random({static_cast<uint64_t>(seed)});
    const auto among = [&](const std::vector<const char*>& choices) {
      return choices[random.below(std::ssize(choices))];
    };
    const Json topology{
        {"latency", among({"0s", "0.25s", "3s"})},
        {"bandwidth", among({"20B/s", "1000B/s", "1000Tbit"})},
        {"jitter", among({"0", "0.5"})},
        {"speed_spread", among({"1", "4"})},
        {"failure_timeout", among({"0s", "1s", "7s"})},
        {"churn", {{"mttf", among({"60s", "200s"})}, {"mttr", among({"0.1s", "3s", "10s"})}}}};
    Fleet fleet{.nodes = 3 + static_cast<int>(random.below(4)),
                .steps = 25,
                .topology = topology.dump(),
                .cores = 1,
                .seed = seed};
    // Without collectives of all nodes, some get far ahead.
    std::vector<int> kinds(1 + random.below(4));
    for (int& kind : kinds) kind = static_cast<int>(random.below(6));
    const auto step = std::bind_front(take_random_step, kinds);
    const Heard one = run_script(fleet, step);
    fleet.cores = 4;
    const Heard many = run_script(fleet, step);
    ASSERT_EQ(one.result.outcome.status, results::Status::finished) << one.result.outcome.message;
    EXPECT_EQ(many.result.outcome.weights_hash, one.result.outcome.weights_hash);
    EXPECT_EQ(end_of(many).sim_seconds, end_of(one).sim_seconds);
    EXPECT_EQ(many.steps.back().wire_bytes(), one.steps.back().wire_bytes());
    const results::LiveProgress& end = end_of(one);
    EXPECT_NEAR(end.compute_seconds + end.waiting_seconds + end.down_seconds, end.sim_seconds, 1e-6);

    // Only `w` and the buffer may differ between replicas. `unused` would add 12 bytes to theirs.
    const int64_t differing = one.evaluation.merge_bytes / std::max(1, 2 * (one.evaluation.nodes_up - 1));
    EXPECT_THAT(differing, testing::AnyOf(0, 4, 8, 12));
    for (const results::StepRecord& record : one.steps)
      returns +=
          std::ranges::count(record.live->spans, results::Activity::returning, &results::Span::activity);
  }
  EXPECT_GT(returns, 100);
}

}  // namespace
}  // namespace locogym::test
