// The fused CPU pass against the plain ATen model that defines it.

#include <ATen/Parallel.h>
#include <fmt/format.h>

#include "harness/engine/model_workload.hpp"
#include "harness/plugins/catalogue.hpp"
#include "locogym/cpu.hpp"
#include "tests/support/tensors.hpp"

namespace locogym::test {
namespace {

struct PassResult {
  at::Tensor loss;
  at::Tensor gradients;
  double validation_loss;
};

PassResult run_pass(const std::string& model, int batch, int micro_batch, int64_t vocabulary = 256,
                    const char* precision = "fp32") {
  const RunConfig config(
      Json{{"model", model}, {"batch", batch}, {"micro_batch", micro_batch}, {"precision", precision}});
  const ModelWorkload workload(build_dataset(config.data).object,
                               build_model(config.model, {.vocabulary = vocabulary}).object, config);
  // Away from the start, where biases are zero and attention is flat.
  const Weights weights = workload.initial_weights();
  weights.parameters.add_(Random({1}).normal(weights.parameters.sizes()), 0.2);
  Replica replica(weights);
  const at::Tensor loss = workload.compute_gradients(replica, 0, 0).loss;
  return {loss, replica.gradients(), workload.validate(weights, 0).loss};
}

void expect_same(const PassResult& got, const PassResult& expected) {
  EXPECT_TRUE(close(got.loss, expected.loss, 2e-5));
  EXPECT_TRUE(close(got.gradients, expected.gradients, 2e-5 * expected.gradients.abs().max().item<double>()));
}

void expect_fused_matches_plain(const std::string& preset, const std::vector<std::string>& shapes) {
  at::set_num_threads(1);
  for (const std::string& shape : shapes) {
    SCOPED_TRACE(shape);
    const PassResult fused = run_pass(fmt::format("{}:{}", preset, shape), 5, 5);
    const PassResult plain = run_pass(fmt::format("{}:kernels=aten,{}", preset, shape), 5, 5);
    expect_same(fused, plain);
    EXPECT_NEAR(fused.validation_loss, plain.validation_loss, 2e-5);
    EXPECT_FALSE(fused.gradients.equal(plain.gradients)) << "both ran the same code";
  }
}

TEST(FusedGpt, MatchesAutograd) {
  expect_fused_matches_plain(
      "gpt-tiny",
      {"layers=2", "layers=1,heads=3,width=21,context=37", "heads=1,width=5,context=1",
       "layers=1,width=16,context=300,gelu=tanh", "documents=8,document_rows=11,context=100,width=32"});
}

TEST(FusedLlama, MatchesAutograd) {
  expect_fused_matches_plain(
      "llama-tiny", {"layers=2", "layers=1,heads=6,kv_heads=2,width=21,head_width=10,hidden=19,context=37",
                     "heads=1,width=2,context=1", "layers=1,width=16,context=300,tied=false,rope_factor=8",
                     "heads=2,kv_heads=2,width=80,context=40,norm_epsilon=0.1"});
}

TEST(FusedGpt, MatchesAutogradWhenTheLogitsComeInTiles) {
  expect_same(run_pass("gpt-tiny:layers=1,width=8", 3, 3, 50'257),
              run_pass("gpt-tiny:layers=1,width=8,kernels=aten", 3, 3, 50'257));
}

TEST(FusedPass, InBf16IsNoFurtherFromFp32ThanAutocastIs) {
  if (!cpu::multiplies_bf16()) GTEST_SKIP() << "this CPU takes autocast's path";
  at::set_num_threads(1);
  for (const std::string model :
       {"gpt-tiny:layers=2", "gpt-tiny:heads=3,width=21,context=37,documents=4", "llama-tiny:layers=2"}) {
    SCOPED_TRACE(model);
    const PassResult exact = run_pass(model + ",kernels=aten", 5, 5);
    const PassResult fused = run_pass(model, 5, 5, 256, "bf16");
    const PassResult plain = run_pass(model + ",kernels=aten", 5, 5, 256, "bf16");
    const auto error_in = [&](const PassResult& pass) {
      return ((pass.gradients - exact.gradients).norm() / exact.gradients.norm()).item<double>();
    };
    EXPECT_LT(error_in(fused), error_in(plain));
    EXPECT_GT(error_in(fused), 1e-3) << "it ran in fp32";
    EXPECT_TRUE(close(fused.loss, exact.loss, 0.01));
    EXPECT_NEAR(fused.validation_loss, exact.validation_loss, 2e-5);
  }
}

TEST(FusedGpt, ThreadsShareTheBatch) {
  const PassResult alone = run_pass("gpt-tiny:documents=4", 5, 5);
  at::set_num_threads(2);
  const PassResult shared = run_pass("gpt-tiny:documents=4", 5, 5);
  at::set_num_threads(1);
  expect_same(shared, alone);
}

TEST(MicroBatches, AddUpToTheWholeBatchEvenIfUnequal) {
  for (const char* model : {"gpt-tiny:documents=4", "gpt-tiny:documents=4,kernels=aten"}) {
    expect_same(run_pass(model, 5, 2), run_pass(model, 5, 5));
  }
}

}  // namespace
}  // namespace locogym::test
