#pragma once

#include <optional>

#include "harness/plugins/process.hpp"
#include "results/store.hpp"

namespace locogym::cli {

struct ChildRun {
  Exit exit;
  std::optional<int64_t> id;  // none if it ended before it recorded anything
};

// Carries out a request (see RunConfig) as `locogym run` in a process of its own, so that a crash costs
// one run, which is then recorded as failed. The child's progress and errors go to standard error. An
// interrupt of this process is passed on.
ChildRun run_in_child(results::Store& store, const results::Json& request);

}  // namespace locogym::cli
