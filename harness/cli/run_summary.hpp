#pragma once

// Runs, as rows of the view `runs`, in words for a terminal.

#include <string>

#include "harness/base/json.hpp"
#include "results/store/store.hpp"

namespace locogym::cli {

// One line a run. `with_workload` adds the columns that tell unlike runs apart.
std::string run_table(const Json& runs, bool with_workload);

// The headline figures of one run.
std::string run_summary(const Json& run);

// Its whole configuration, evaluations and bytes by operation.
std::string run_details(results::Store& store, const Json& run);

}  // namespace locogym::cli
