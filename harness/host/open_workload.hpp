#pragma once

#include <memory>
#include <string>

#include "harness/engine/run_config.hpp"
#include "harness/engine/workload.hpp"
#include "harness/plugins/catalogue.hpp"

namespace locogym {

struct OpenWorkload {
  std::shared_ptr<const Workload> workload;
  Provenance model;
  Provenance data;
  std::string data_hash;
};

// The model and data that `config` names. Throws UsageError if they cannot be used.
OpenWorkload open_workload(const RunConfig& config);

}  // namespace locogym
