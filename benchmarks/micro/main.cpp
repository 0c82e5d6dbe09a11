#include <ATen/Parallel.h>
#include <ATen/core/grad_mode.h>
#include <benchmark/benchmark.h>

#include "harness/base/resources.hpp"

// Sets the process up as a run does.
int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape)
  locogym::keep_freed_memory();
  at::set_num_threads(1);
  at::GradMode::set_enabled(false);
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
}
