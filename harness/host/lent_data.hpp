#pragma once

#include <functional>
#include <memory>
#include <mutex>

#include "harness/host/message.hpp"
#include "harness/plugins/catalogue.hpp"
#include "locogym/dataset.hpp"

namespace locogym {

// The run's --data, for a PyTorch model that has none of its own. It is opened when a child first asks; see
// python/locogym/host/workload/lent_data.py. Thread-safe.
class LentData {
 public:
  explicit LentData(std::function<Built<Dataset>()> open) : open_(std::move(open)) {}

  // data_shape: {vocabulary, classes, input}.  data_sizes {context}: {train, validation}.
  // sample {split, index}: {shapes}, with the input and the target.
  Message answer(const Message& request);

  // The rest is for data whose sizes a child has asked for.
  [[nodiscard]] bool is_in_use() const { return training_ != nullptr; }
  [[nodiscard]] const Built<Dataset>& opened() const { return data_; }
  [[nodiscard]] const Samples& training() const { return *training_; }
  [[nodiscard]] const Samples& validation() const { return *validation_; }

 private:
  std::function<Built<Dataset>()> open_;
  std::mutex mutex_;
  Built<Dataset> data_;
  std::unique_ptr<Samples> training_;
  std::unique_ptr<Samples> validation_;
};

}  // namespace locogym
