// One node's forward and backward pass, as a share of this core's peak.

#include <benchmark/benchmark.h>

#include "benchmarks/micro/kernels/peak.hpp"
#include "harness/comm/endpoint.hpp"
#include "harness/run/open_workload.hpp"

namespace locogym::bench {
namespace {

// The peak is measured between the passes, so that both see the same clock speed.
void model_step(benchmark::State& state, const char* model) {
  const RunConfig config(Json{{"model", model}, {"batch", 8}});
  const auto workload = open_workload(config).workload;
  Replica replica(workload->initial_weights());
  workload->compute_gradients(replica, 0, 0);
  double model_time = 0;
  double peak_time = 0;
  double peak_operations = 0;
  for (int64_t step = 0; state.KeepRunning(); ++step) {
    const int64_t start = ThreadClock::nanoseconds();
    workload->compute_gradients(replica, 0, step);
    const int64_t middle = ThreadClock::nanoseconds();
    peak_operations += LOCOGYM_DISPATCH(bench, multiply_add)(1'000'000);
    peak_time += static_cast<double>(ThreadClock::nanoseconds() - middle);
    model_time += static_cast<double>(middle - start);
    state.SetIterationTime(static_cast<double>(middle - start) * 1e-9);
  }
  const double gflops =
      workload->flops_a_sample() * static_cast<double>(config.batch * state.iterations()) / model_time;
  state.counters["GFLOP/s"] = gflops;
  state.counters["peak"] = peak_operations / peak_time;
  state.counters["%_of_peak"] = 100 * gflops / (peak_operations / peak_time);
}

BENCHMARK_CAPTURE(model_step, tiny, "gpt-tiny")->UseManualTime()->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(model_step, small, "gpt-small")->UseManualTime()->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(model_step, small_aten, "gpt-small:kernels=aten")
    ->UseManualTime()
    ->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(model_step, llama_tiny, "llama-tiny")->UseManualTime()->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(model_step, llama_small, "llama-small")->UseManualTime()->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(model_step, llama_small_aten, "llama-small:kernels=aten")
    ->UseManualTime()
    ->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace locogym::bench
