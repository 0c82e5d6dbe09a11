#include "harness/host/lent_data.hpp"

#include <array>

namespace locogym {

Message LentData::answer(const Message& request) {
  const std::string kind = request.text("kind");
  if (kind == "sample") {
    const Samples& samples = request.text("split") == "train" ? training() : validation();
    const Batch batch = samples.batch(std::array{request.integer("index", 0, samples.size() - 1)});
    const std::vector parts{batch.inputs[0], batch.targets[0]};
    return {{{"shapes", Json::array({parts[0].sizes().vec(), parts[1].sizes().vec()})}}, parts};
  }
  const std::scoped_lock lock(mutex_);
  if (!data_.object) data_ = open_();
  if (kind == "data_shape") {
    const DataShape shape = data_.object->shape();
    return {{{"vocabulary", shape.vocabulary}, {"classes", shape.classes}, {"input", shape.input}}};
  }
  if (!is_in_use()) {
    const SampleShape shape{.context = request.integer("context")};
    validation_ = data_.object->samples(Split::validation, shape);
    training_ = data_.object->samples(Split::train, shape);
  }
  return {{{"train", training_->size()}, {"validation", validation_->size()}}};
}

}  // namespace locogym
