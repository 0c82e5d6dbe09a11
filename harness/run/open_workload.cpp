#include "harness/run/open_workload.hpp"

#include "harness/engine/model_workload.hpp"
#include "harness/host/hub_workload.hpp"
#include "harness/host/python_workload.hpp"
#include "harness/plugins/run_data.hpp"

namespace locogym {

OpenWorkload open_workload(const RunConfig& config) {
  if (form_of(config.model.name) == Form::python) return open_python_workload(config);
  if (form_of(config.model.name) == Form::hub) return open_hub_workload(config);
  Built<Dataset> data = open_run_data(config.data, config.sharding);
  Built<Model> model = build_model(config.model, data.object->shape());
  std::string data_hash = data.object->content_hash();
  const auto* hub_model = dynamic_cast<const HubModel*>(model.object.get());
  const auto workload =
      std::make_shared<ModelWorkload>(std::move(data.object), std::move(model.object), config);
  return {.workload = workload,
          .model = std::move(model.provenance),
          .data = std::move(data.provenance),
          .data_hash = std::move(data_hash),
          .validation_limit = workload->validation_limit(),
          .micro_batch = workload->micro_batch(),
          .hub_model = hub_model};
}

}  // namespace locogym
