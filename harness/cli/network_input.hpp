#pragma once

// From what the user typed or saved to a network. Bad input throws UsageError or results::InputError.

#include <string>

#include "harness/network/network.hpp"
#include "results/json.hpp"

namespace locogym::cli {

// A preset, `link` or a topology file, each with optional :key=value settings, as a topology's JSON.
results::Json topology_of(const std::string& text);

// `name` stands for it in messages and results.
Network network_from(const results::Json& topology, const std::string& name);

}  // namespace locogym::cli
