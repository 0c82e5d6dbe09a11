// Codecs and optimizers on gpt-small's parameters. For codecs, argument 1 is the plain ATen path.

#include "locogym/codecs.hpp"

#include <benchmark/benchmark.h>

#include "harness/engine/local_node.hpp"
#include "harness/run/open_workload.hpp"
#include "locogym/fast_path.hpp"
#include "locogym/optimizer.hpp"

namespace locogym::bench {
namespace {

struct SmallNode {
  SmallNode() { node.flat_gradients().copy_(Random({0}).normal(node.flat_gradients().sizes())); }

  Replica replica{open_workload(RunConfig(Json{{"model", "gpt-small"}})).workload->initial_weights()};
  LocalNode node{{}, replica, nullptr, Group::world(1)};
};

void repeat(benchmark::State& state, const std::function<void()>& work) {
  std::optional<PlainPathGuard> plain;
  if (state.range(0) == 1) plain.emplace();
  while (state.KeepRunning()) work();
}

void encode_and_decode(benchmark::State& state, std::string_view name) {
  SmallNode small;
  const std::vector<int64_t> sizes = sizes_of(small.node.parameters());
  const std::map<std::string_view, std::shared_ptr<Codec>> codecs{
      {"top_k", std::make_shared<TopK>(TopK::per_tensor(sizes, 0.01))},
      {"two_bit", std::make_shared<TwoBit>(sizes)},
      {"qsgd", std::make_shared<Qsgd>(7, 128)},
      {"e3m0", std::make_shared<E3m0>()},
      {"sign", std::make_shared<Sign>(Sign::Zeros::keep)}};
  const Codec& codec = *codecs.at(name);
  repeat(state, [&] {
    codec.add_decoded(codec.encode(small.node.flat_gradients(), small.node.random()),
                      small.node.flat_parameters(), 1);
  });
}

void dct(benchmark::State& state) {
  SmallNode small;
  const Tiling tiling(small.node.parameters(), 64);
  repeat(state, [&] { tiling.add_dct(small.node.flat_gradients(), 1, small.node.flat_parameters(), 0.5); });
}

void optimizer_step(benchmark::State& state, std::string_view spec) {
  SmallNode small;
  const auto optimizer = OptimSpec(spec).build(small.node, "optimizer", small.node.parameters());
  while (state.KeepRunning()) optimizer->step(small.node.flat_parameters(), small.node.flat_gradients(), 1);
}

[[maybe_unused]] const bool kCodecsRegistered = [] {
  for (const char* name : {"top_k", "two_bit", "qsgd", "e3m0", "sign"}) {
    benchmark::RegisterBenchmark(std::string("codec/") + name, encode_and_decode, name)
        ->DenseRange(0, 1)
        ->Unit(benchmark::kMillisecond);
  }
  benchmark::RegisterBenchmark("codec/dct", dct)->DenseRange(0, 1)->Unit(benchmark::kMillisecond);
  for (const char* spec : {"adamw", "sgd:momentum=0.9", "rmsprop", "adagrad", "muon"}) {
    benchmark::RegisterBenchmark(std::string("optimizer/") + spec, optimizer_step, spec)
        ->Unit(benchmark::kMillisecond);
  }
  return true;
}();

}  // namespace
}  // namespace locogym::bench
