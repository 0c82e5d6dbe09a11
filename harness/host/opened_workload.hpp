#pragma once

#include <memory>
#include <string>

#include "harness/base/json.hpp"
#include "harness/engine/workload.hpp"
#include "harness/plugins/catalogue.hpp"
#include "locogym/hub_model.hpp"

namespace locogym {

struct OpenWorkload {
  std::shared_ptr<const Workload> workload;
  Provenance model;
  Provenance data;
  std::string data_hash;
  // What the run's settings came to on this model and data; see RunConfig::settle.
  int64_t validation_limit = 0;
  int64_t micro_batch = 0;
  // Of a PyTorch file: what each of its runs has made, which ranks must agree on; its tensors that are no
  // vectors, by role; and how its figures may fall short of plain PyTorch's.
  std::string state_hash{};
  bool is_repeatable = true;  // or else that hash is another each time
  Json roles{};
  std::vector<std::string> warnings{};
  // If transformers has the model, one of these: the workload's own model; or an hf: model's folder, and the
  // changes to its configuration.
  const HubModel* hub_model = nullptr;
  std::vector<std::string> hub_source{};
};

}  // namespace locogym
