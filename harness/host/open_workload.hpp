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
  // Of a PyTorch file: what each of its runs has made, which ranks must agree on; its tensors that are no
  // vectors, by role; and how its figures may fall short of plain PyTorch's.
  std::string state_hash{};
  results::Json roles{};
  std::vector<std::string> warnings{};
};

// The model and data that `config` names. Throws UsageError if they cannot be used.
OpenWorkload open_workload(const RunConfig& config);

}  // namespace locogym
