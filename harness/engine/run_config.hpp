#pragma once

#include <optional>
#include <string>
#include <vector>

#include "harness/base/json.hpp"
#include "harness/engine/live_plan.hpp"
#include "locogym/options.hpp"

namespace locogym {

// How the training samples are dealt to the nodes.
struct Sharding {
  enum class Kind : uint8_t { iid, contiguous, dirichlet, by_file, by_field, by_label };
  static inline const std::vector<std::string> kNames{"iid",     "contiguous", "dirichlet",
                                                      "by-file", "by-field",   "by-label"};

  Kind kind = Kind::iid;
  double alpha = 0;     // of dirichlet: the smaller, the fewer classes or domains a node has
  std::string field{};  // if not empty, that of the records whose values are the domains
  int64_t shards = 0;   // a node's, of by_label

  [[nodiscard]] const std::string& name() const { return kNames[static_cast<size_t>(kind)]; }
};

// Everything that a user sets for one run. A request is the JSON object of a --config file, with the
// command line's flags laid over it: `--eval-every 5` is the key "eval_every".
struct RunConfig {
  // Throws UsageError for an unknown key or a bad value.
  explicit RunConfig(Json given);

  // The keys of a request that only a file can give, as a run's recorded config does.
  static inline const std::vector<std::string> kKeysWithoutFlags{"overtime", "topology", "ends_at_steps"};
  // All the others, for the command line to offer as flags.
  static std::vector<OptionInfo> keys();
  // Sets one of those, and drops what it overrides in a live run's record.
  static void lay_over(Json& request, const std::string& key, Json value);

  // The most validation samples to score: by default 256 of a text's, and all of a classifier's.
  [[nodiscard]] int64_t validation_limit(int64_t available, bool labelled) const;
  // Fixes what depends on the data, here and in `recorded`. Until then `steps` and `eval_every` do not
  // reflect `epochs` or a duration. `scored` is the validation limit that the workload applied.
  void settle(int64_t training_samples, int64_t scored, int64_t fitted_micro_batch, double step_flops);

  std::string label;
  Spec strategy;
  Spec model;
  Spec data;
  Sharding sharding;
  int nodes = 0;
  int64_t batch = 0;  // a node's, whether it was given or follows from the global batch
  int64_t micro_batch = 0;
  bool fits_micro_batch = false;  // --micro-batch auto
  bool bf16 = false;
  int64_t steps = 0;
  int64_t seed = 0;
  int64_t eval_every = 0;
  int64_t eval_samples = 0;
  int cores = 0;
  int threads = 1;
  std::string devices;
  int ranks_on_these_gpus = 1;  // no user's setting: the ranks of this machine that name the same ones
  int64_t checkpoint_every = 0;
  std::string init;  // empty for none
  std::string save;
  std::optional<double> timeout;
  bool sandbox = false;
  bool process_a_node = false;   // --hosting process
  std::string log;               // empty for none
  std::string network;           // empty for none
  Json overtime;                 // as results::Overtime reads it, or null
  std::optional<LivePlan> live;  // --clock live

  // Those of the above that can change a run's results, apart from the three components.
  Json recorded;
  Json request;  // as it was given

 private:
  RunConfig() = default;
  void read(Options& options);
  void read_execution(Options& options);
  void read_batch(Options& options);
  void read_sharding(const Spec& spec);
  void read_clock(Options& options);
  void plan_live_clock();

  std::optional<double> epochs_;
  bool is_live_ = false;
  std::string duration_;
  bool has_default_eval_every_ = true;
  bool has_default_eval_samples_ = true;
};

}  // namespace locogym
