#pragma once

// What was stored keeps the rules that it was made with, though a default has changed since
// (docs/upgrading.md). This header needs no tensors.

#include "harness/base/json.hpp"
#include "locogym/options.hpp"

namespace locogym {

// The options to add to `asked` for it to be the strategy that a run recorded as `recorded`: those that it
// leaves to a default which was another then. Empty for a user's own code, whose hash speaks for it.
Settings changed_defaults(const Spec& asked, const Json& recorded);

// The request that goes on as the run did which was asked for by `request`, and recorded as `config`.
Json with_recorded_rules(Json request, const Json& config);

// The request that reads the files which a checkpoint's run did. In format 1 that may include strays.
Json with_recorded_files(Json request, const Json& header);

// Whether `request` is a copy of a run's recorded config, from before its strategy had the option `rule`.
bool is_record_without_rule(const Json& request);

}  // namespace locogym
