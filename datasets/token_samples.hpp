#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "locogym/dataset.hpp"

namespace locogym::datasets {

// Windows of `context` inputs, each with the next byte as its target, laid end to end. The last tenth
// of the text, or of each document, is validation. `text` must outlive the result; `source` names it
// in the UsageError for a text too short to give a window.
std::unique_ptr<Samples> token_samples(std::string_view text, Split split, const SampleShape& shape,
                                       const std::string& source);

}  // namespace locogym::datasets
