#pragma once

#include <memory>
#include <string>

#include "harness/checkpoint/checkpoint_file.hpp"
#include "harness/run/run_code.hpp"
#include "results/store/run_writer.hpp"

namespace locogym {

// A run to carry on. Its checkpoint's header has the keys `request`, `folder` (where relative paths
// start), `config`, `data_hash`, `plugin_hash`, `model_hash` and `mileage`; from format 2, also
// `format`, and perhaps `code`.
struct Resumption {
  int64_t id = 0;
  Json header;
  std::shared_ptr<CheckpointReader> checkpoint{};  // on the lead rank only
};

// The run's latest checkpoint that is whole, with a warning for each later one that is not. Throws
// UsageError if there is none, or if the run has diverged, or is still running and `force` is not set.
Resumption find_resumption(results::Store& store, int64_t id, bool force);

// Throws UsageError unless `description` is of the run that the checkpoint was taken from. It only
// warns if locogym's own plugins have been rebuilt, or a file has changed that is no source.
void require_same_run(const Resumption& resumption, const results::RunDescription& description,
                      const RunCode& code);

CheckpointFolder checkpoints_of(results::Store& store, int64_t id);

}  // namespace locogym
