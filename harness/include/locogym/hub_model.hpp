#pragma once

#include <string>
#include <string_view>

#include "locogym/model.hpp"

namespace locogym {

// A second base for a Model that Hugging Face's transformers has too, with the same names for its tensors.
// --save can then write a folder for transformers, and --init checks a checkpoint's config.json.
class HubModel {
 public:
  virtual ~HubModel() = default;

  // The text of its config.json. Throws UsageError if these options have none.
  [[nodiscard]] virtual std::string hub_config() const = 0;
  // The options that must change for it to be the network of that config.json, and `vocabulary` if the data's
  // must. Throws UsageError, with the key at fault, if no options would do.
  [[nodiscard]] virtual Settings changes_to_match(std::string_view config) const = 0;
  // As GPT-2's matrices are.
  [[nodiscard]] virtual bool is_transposed_on_hub(const TensorSpec& /*tensor*/) const { return false; }
};

}  // namespace locogym
