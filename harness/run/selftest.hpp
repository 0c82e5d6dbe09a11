#pragma once

// Starts python/locogym/selftest, which holds the checks. This header needs no tensors.

#include <string>
#include <vector>

#include "harness/base/json.hpp"

namespace locogym {

struct SelftestRequest {
  std::string devices = "auto";
  std::vector<std::string> only;  // parts or single checks; empty for all
  int seconds = 480;
};

// The report of docs/selftest.md, whether or not the checks passed. Throws UsageError for a device or a check
// that is not there, and std::runtime_error if a signal stopped it or Python could not run.
Json run_selftest(const SelftestRequest& request);

}  // namespace locogym
