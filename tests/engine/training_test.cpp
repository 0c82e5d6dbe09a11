// The engine with strategies and workloads written in the test.

#include "harness/engine/training.hpp"
#include "harness/engine/pacing.hpp"

#include "harness/engine/local_node.hpp"
#include "locogym/codecs.hpp"
#include "locogym/strategy.hpp"
#include "tests/engine/toy.hpp"
#include "tests/support/tensors.hpp"

namespace locogym::test {
namespace {

Heard run_toy(int nodes, int64_t steps, const std::function<void(Node&)>& step) {
  Heard heard;
  heard.result =
      train({.nodes = nodes, .steps = steps, .cores = 2, .wants_mean = true}, std::make_shared<Toy>(),
            in_process([&] { return std::make_shared<Scripted>(step); }), heard);
  return heard;
}

// All take their steps one after another, in falling order of rank.
class TakingTurns final : public Pacing {
 public:
  void drive(const Stage& stage, int node, const DeviceStream& stream) override {
    NodeRunner& runner = stage.start(node, stream);
    Crew& crew = stage.crew;
    Referee& referee = stage.referee;
    crew.meet(runner, [&] { referee.end_init(); });
    while (referee.goes_on()) {
      for (int turn = runner.node().num_nodes() - 1; turn >= 0; --turn) {
        if (turn == runner.node().rank()) runner.step(referee.completed_steps(), stage.workload);
        crew.meet(runner, [] {});
      }
      crew.meet(runner, [&] { referee.end_step(); });
    }
  }
};

TEST(Pacing, AnotherOrdersTheStepsAndKeepsTheRecord) {
  std::vector<int> order;
  Heard heard;
  const auto create = [&] {
    return std::make_shared<Scripted>([&](Node& node) { order.push_back(node.rank()); });
  };
  const TrainingResult result =
      train({.nodes = 3, .steps = 2, .cores = 2, .pacing = std::make_shared<TakingTurns>()},
            std::make_shared<Toy>(), in_process(create), heard);
  EXPECT_THAT(order, testing::ElementsAre(2, 1, 0, 2, 1, 0));
  EXPECT_EQ(result.outcome.weights_hash, run_toy(3, 2, [](Node& /*node*/) {}).result.outcome.weights_hash);
  EXPECT_EQ(heard.steps.size(), 3);
}

TEST(Node, LaysOutDenseParametersThenTablesAndLeavesOutFrozenOnes) {
  const Heard heard = run_toy(1, 3, [](Node& node) {
    std::vector<std::pair<std::string, int64_t>> places;
    for (const Parameter& parameter : node.parameters())
      places.emplace_back(parameter.name, parameter.offset);
    EXPECT_THAT(places,
                testing::ElementsAre(std::pair{"w", 0}, std::pair{"unused", 2}, std::pair{"table", 5}));
    EXPECT_TRUE(close(node.dense_gradients(), at::tensor({1.F, 1.F, 0.F, 0.F, 0.F})));
    EXPECT_EQ(node.flat_parameters().numel(), 13);
    EXPECT_EQ(node.buffers().size(), 2);
    if (node.local_step() != 2) return;
    const Parameter& table = node.parameters()[2];
    EXPECT_TRUE(close(node.touched_rows(table), at::tensor({0, 2}, at::kLong)));
    EXPECT_TRUE(close(table.grad.select(1, 0), at::tensor({1.F, 0.F, 2.F, 0.F})));
  });
  EXPECT_EQ(heard.result.outcome.message, "");
}

TEST(Node, CopiesBackWhatAStrategyRebinds) {
  const Heard heard = run_toy(1, 2, [](Node& node) {
    Parameter& w = node.parameters()[0];
    w.value = w.value - w.grad;
    w.grad = at::Tensor();
    node.parameters()[1].value.set_data(node.parameters()[1].value * 2);
  });
  EXPECT_TRUE(close(heard.result.weights.at(0).parameters.slice(0, 0, 5),
                    at::tensor({-2.F, -2.F, 0.4F, 0.4F, 0.4F})));
  EXPECT_THAT(
      run_toy(1, 1, [](Node& node) { node.parameters()[0].value = at::zeros({3}); }).result.outcome.message,
      mentions("node 0 at step 0", "'w' was rebound"));
}

TEST(Node, SharesOneRandomStreamAndKeepsTheOtherPrivate) {
  run_toy(2, 2, [](Node& node) {
    const at::Tensor draws =
        node.comm().all_gather(at::cat({node.shared_random().normal({1}), node.random().normal({1})}));
    EXPECT_TRUE(draws[0][0].equal(draws[1][0]));
    EXPECT_FALSE(draws[0][1].equal(draws[1][1]));
    const at::Tensor first = node.state("first", draws);
    EXPECT_EQ(draws.eq(first).any().item<bool>(), node.local_step() == 0);
  });
}

TEST(Evaluation, AveragesWeightsAndFloatBuffersAndChargesOnlyWhatDiffers) {
  const Heard heard = run_toy(3, 1, [](Node& node) { node.dense_parameters().sub_(node.dense_gradients()); });
  const results::Evaluation& evaluation = heard.evaluation;
  // w is -1, -2 and -3, and `mean` is 5, -5 and 5. The batches weigh 3 to 1.
  EXPECT_NEAR(evaluation.mean.loss, -2 + 100 * 5.0 / 3 + 0.25, 1e-4);
  EXPECT_NEAR(evaluation.node0.loss, -1 + 500 + 0.25, 1e-9);
  EXPECT_EQ(evaluation.mean.accuracy, 7) << "counters are node 0's";
  EXPECT_NEAR(evaluation.drift, std::sqrt(4.0 / 3), 1e-9);
  EXPECT_EQ(evaluation.merge_bytes, 2 * 2 * (2 + 1) * 4);
  EXPECT_TRUE(close(heard.result.mean->view(3), at::full({3}, 0.1F)));
  EXPECT_EQ(heard.steps.back().wire_bytes(), 0);
  EXPECT_EQ(heard.steps.back().train_loss(), 1);
  EXPECT_TRUE(close(heard.result.weights.at(2).view(1), at::full({2}, -3.F)))
      << "evaluation changed a replica";
}

TEST(Divergence, NamesTheNodeWhereItStarted) {
  const Heard heard = run_toy(4, 9, [](Node& node) {
    if (node.rank() == 2 && node.local_step() == 3) node.parameters()[2].value[3].fill_(INFINITY);
  });
  EXPECT_EQ(heard.result.outcome.status, results::Status::diverged);
  EXPECT_THAT(heard.result.outcome.message, mentions("node 2 at step 3: the weights"));
}

TEST(ErrorFeedback, SentPlusResidualIsTheInput) {
  const Heard heard = run_toy(1, 1, [](Node& node) {
    const TopK top_k = TopK::per_tensor({40, 60}, 0.1);
    const TwoBit two_bit({40, 60});
    for (const auto& [name, codec] :
         std::map<std::string, const Codec*>{{"top-k", &top_k}, {"two-bit", &two_bit}}) {
      const ErrorFeedback feedback(node, name, at::zeros({100}), 0.9);
      for (int round = 0; round < 3; ++round) {
        const at::Tensor values = node.random().normal({100});
        const at::Tensor input = values + 0.9 * feedback.residual();
        const at::Tensor sent = at::zeros({100});
        codec->add_decoded(feedback.encode(*codec, values, node.random()), sent, 1);
        EXPECT_TRUE(close(sent + feedback.residual(), input, 1e-6));
        EXPECT_LT(feedback.residual().norm().item<float>(), 0.9 * input.norm().item<float>());
      }
    }
  });
  EXPECT_EQ(heard.result.outcome.message, "");
}

}  // namespace
}  // namespace locogym::test
