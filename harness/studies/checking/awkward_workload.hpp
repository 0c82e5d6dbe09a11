#pragma once

#include <memory>

#include "harness/engine/workload.hpp"

namespace locogym {

// A model's tensors and, beside them, those that strategies tend to trip on, all with random gradients.
std::shared_ptr<const Workload> awkward_workload(const Layout& model);

}  // namespace locogym
