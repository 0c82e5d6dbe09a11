// Collectives between threads, beside a memcpy of as many bytes.

#include <benchmark/benchmark.h>

#include <cstring>

#include "harness/base/resources.hpp"
#include "harness/engine/crew.hpp"

namespace locogym::bench {
namespace {

// The arguments are nodes and floats a node.
void sizes(benchmark::Benchmark* benchmark) {
  benchmark->Args({4, 1})
      ->Args({4, 842'496})
      ->Args({16, 120'576})
      ->UseRealTime()
      ->Unit(benchmark::kMicrosecond);
}

void copy_on_one_core(benchmark::State& state) {
  const at::Tensor from = at::ones({state.range(0), state.range(1)});
  const at::Tensor to = at::zeros_like(from);
  while (state.KeepRunning()) {
    std::memcpy(to.data_ptr(), from.const_data_ptr(), from.nbytes());
    benchmark::ClobberMemory();
  }
  state.SetBytesProcessed(state.iterations() * static_cast<int64_t>(from.nbytes()));
}

void collective(benchmark::State& state, void (*call)(const Communicator&, const at::Tensor&)) {
  constexpr int kCalls = 100;
  const auto nodes = static_cast<int>(state.range(0));
  const at::Tensor tensors = at::ones({nodes, state.range(1)});
  while (state.KeepRunningBatch(kCalls)) {
    Crew crew(nodes, available_cores(), nullptr);
    const auto run_node = [&](int node) {
      const Communicator comm(std::make_shared<Endpoint>(crew.exchange, node), Group::world(nodes), node);
      for (int i = 0; i < kCalls; ++i) call(comm, tensors[node]);
    };
    crew.scheduler.start(run_node, [&] { crew.exchange.on_stall(); });
    crew.scheduler.join(std::chrono::hours(1));
  }
  state.SetBytesProcessed(state.iterations() * static_cast<int64_t>(tensors.nbytes()));
}

BENCHMARK(copy_on_one_core)->Apply(sizes);
BENCHMARK_CAPTURE(collective, all_reduce, [](const Communicator& comm, const at::Tensor& t) {
  comm.all_reduce(t, Reduce::mean);
})->Apply(sizes);
BENCHMARK_CAPTURE(collective, broadcast, [](const Communicator& comm, const at::Tensor& t) {
  comm.broadcast(t, 0);
})->Apply(sizes);
BENCHMARK_CAPTURE(collective, all_gather, [](const Communicator& comm, const at::Tensor& t) {
  static_cast<void>(comm.all_gather(t));
})->Apply(sizes);

}  // namespace
}  // namespace locogym::bench
