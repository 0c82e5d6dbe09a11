#pragma once

#include <optional>
#include <string>
#include <vector>

#include "locogym/options.hpp"
#include "results/json.hpp"

namespace locogym {

// Everything that a user sets for one run. A request is the JSON object of a --config file, with the
// command line's flags laid over it: `--eval-every 5` is the key "eval_every".
struct RunConfig {
  // Throws UsageError for an unknown key or a bad value.
  explicit RunConfig(const results::Json& request);

  // Every key of a request, for the command line to offer as flags.
  static std::vector<OptionInfo> keys();

  std::string label;
  Spec strategy;
  Spec model;
  Spec data;
  int nodes = 0;
  int64_t batch = 0;
  int64_t micro_batch = 0;
  int64_t steps = 0;
  int64_t seed = 0;
  int64_t eval_every = 0;
  int64_t eval_samples = 0;
  int cores = 0;
  std::optional<double> timeout;
  bool sandbox = false;
  std::string network;  // empty for none

  // Those of the above that can change a run's results, apart from the three components.
  results::Json recorded;

 private:
  RunConfig() = default;
  void read(Options& options);
};

}  // namespace locogym
