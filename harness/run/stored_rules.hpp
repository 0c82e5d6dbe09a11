#pragma once

// What was stored keeps the rules that it was made with, though a default has changed since
// (docs/upgrading.md). This header needs no tensors.

#include "harness/base/json.hpp"
#include "locogym/options.hpp"

namespace locogym {

// The request that goes on as the run did which was asked for by `request`, and recorded as `config`.
Json with_recorded_rules(Json request, const Json& config);

// The request that reads the files which a checkpoint's run did. In format 1 that may include strays.
Json with_recorded_files(Json request, const Json& header);

// The settings in a --config file, which may have only those `keys`. One that is a copy of a run's recorded
// config keeps that run's rule, unless `keeps_rule` is false.
Json read_config(const std::string& file, const std::vector<std::string>& keys, bool keeps_rule);

}  // namespace locogym
