#pragma once

#include "harness/engine/run_config.hpp"
#include "harness/plugins/catalogue.hpp"

namespace locogym {

// As build_dataset, with the domains that `sharding` deals.
Built<Dataset> open_run_data(Spec data, const Sharding& sharding);

// Whether `data` is a built-in data set, or files, that may be given this option.
bool data_takes(const Spec& data, std::string_view option);

}  // namespace locogym
