#pragma once

// From what the user typed or saved to a network. Bad input throws UsageError.

#include <string>

#include "harness/base/json.hpp"
#include "harness/network/network.hpp"

namespace locogym {

// A preset, `link` or a topology file, each with optional :key=value settings, as a topology's JSON.
Json topology_of(const std::string& text);

// `name` stands for it in messages and results.
Network network_from(const Json& topology, const std::string& name);

}  // namespace locogym
