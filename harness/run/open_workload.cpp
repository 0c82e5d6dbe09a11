#include "harness/run/open_workload.hpp"

#include "harness/engine/model_workload.hpp"
#include "harness/host/python_workload.hpp"

namespace locogym {

OpenWorkload open_workload(const RunConfig& config) {
  if (form_of(config.model.name) == Form::python) return open_python_workload(config);
  Built<Dataset> data = build_dataset(config.data);
  Built<Model> model = build_model(config.model, data.object->shape());
  std::string data_hash = data.object->content_hash();
  const auto workload =
      std::make_shared<ModelWorkload>(std::move(data.object), std::move(model.object), config);
  return {workload,
          std::move(model.provenance),
          std::move(data.provenance),
          std::move(data_hash),
          workload->validation_limit(),
          workload->micro_batch()};
}

}  // namespace locogym
